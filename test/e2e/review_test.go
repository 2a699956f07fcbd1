package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// fakeGH stands in for GitHub's command, with one pull request and one run. It keeps comments and artifacts in $GITHUB.
const fakeGH = `#!/bin/sh
case "$1 $2" in
  "pr comment") cp "$5" "$GITHUB/comment.md" ;;
  "api "*/pulls) echo reviewed-commit ;;
  "run list") case "$*" in *"--workflow plan.yml --commit reviewed-commit"*) echo 7 ;; esac ;;
  "run download") [ "$3" = 7 ] && cp -r "$GITHUB/artifacts/$5" "$7" ;;
  *) exit 1 ;;
esac
`

// runWorkflow runs an example's Action and scripts, as if every condition held.
func (w *world) runWorkflow(file string, moreArgs ...string) {
	w.Helper()
	var workflow struct {
		Jobs map[string]struct{ Steps []actionStep }
	}
	Check(yaml.Unmarshal([]byte(projectFile("ci/github/"+file)), &workflow))
	for _, job := range workflow.Jobs {
		for _, step := range job.Steps {
			switch action, _, _ := strings.Cut(step.Uses, "@"); action {
			case "fixarch/fixarch/ci/action":
				step.With["args"] = strings.Join(append([]string{step.With["args"]}, moreArgs...), "\n")
				step.With["binary"] = fixarch()
				w.useAction(0, step.With)
			case "actions/upload-artifact":
				w.write("github/artifacts/"+step.With["name"]+"/"+step.With["path"], w.read(step.With["path"]))
			case "":
				step.Shell, step.Run = "bash", "PATH="+w.path("bin")+":$PATH\n"+step.Run
				if r := w.runStep("", step, contexts{"github.event.pull_request.head.sha": "reviewed-commit"}); r.code != 0 {
					w.Fatalf("%s: %s", step.Run, r)
				}
			}
		}
	}
}

// pushVendorRelease has an amd64 tini on every platform, and the vendor's attestation.
func (w *world) pushVendorRelease(release string) Manifest {
	more := []File{Program("sbin/tini", TinyELF(amd64, "tini")), Data("release", []byte(release))}
	list := w.up.Push("app:1", List(right(amd64, more...), right(arm64, more...)))
	w.write("provenance.json", `{"release": "`+release+`"}`)
	w.exec(0, Must(rig.GoTool("cosign")), "attest", "--yes", "--tlog-upload=false", "--key", "vendor.key",
		"--type", "https://example.com/provenance", "--predicate", "provenance.json", w.up.Host+"/app@"+list.Digest.String())
	return list
}

func TestAChangeGoesThroughAPullRequest(t *testing.T) {
	w := newWorld(t)
	syft := w.need(rig.Installed("syft", "bin", "syft"))
	w.write("bin/gh", fakeGH)
	w.setenv("GITHUB="+w.path("github"), "SYFT_CHECK_FOR_APP_UPDATE=false", "SYFT_REGISTRY_INSECURE_USE_HTTP=true")
	w.judge("sh", "-ec", `git init -q --bare -b main github/origin; git init -q -b main; git remote add origin github/origin
		git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m start; git push -q origin main`)
	w.run(0, "keygen", "--key", "vendor.key")
	reviewed := w.pushVendorRelease("reviewed")
	w.write("tini-arm64", string(TinyELF(arm64, "tini")))
	w.signed("originals: true", "images: {source: '${UP}/app:1', patch: {files: {/sbin/tini: {file: tini-arm64}}}}")

	w.runWorkflow("plan.yml")
	var plan pipeline.Report
	Check(json.Unmarshal([]byte(w.read("github/artifacts/plan/plan.json")), &plan))
	planned := plan.Images[0].Digest
	w.has(w.read("github/comment.md"), "/sbin/tini is replaced", planned.Encoded()[:12], "This is the plan of reviewed-commit")
	w.pushVendorRelease("pushed after the review")

	refused := w.run(1, "publish", "--plan", "plan.json", "--gate", syft+" scan registry:{image} --output ::error::no-such-format")
	w.has(refused, "gate-failed", "no-such-format")
	equal(w, "the tag behind a gate that refuses", w.mirror.Digest("app:1"), "")

	w.runWorkflow("release.yml", "--gate="+syft+" scan registry:{image} --output syft-json=sboms/{platform}.json")
	mirrored := w.mirror.Pull("app:1")
	equal(w, "the digest", mirrored.Digest, planned)
	for _, platform := range []string{amd64, arm64} {
		w.has(w.read(filepath.Join("sboms", platform+".json")), child(mirrored, platform).Digest.String(), "example.com/stand-in")
	}
	w.has(w.judge("git", "--git-dir", "github/origin", "show", "main:images.lock"), planned.String())

	name := w.mirror.Host + "/app:1"
	changes := w.run(0, "diff", name+"-original", name)
	w.has(changes, "/sbin/tini")
	w.lacks(changes, "/release")
	equal(w, "the original", w.mirror.Digest("app:1-original"), reviewed.Digest)
	for _, cosign := range []func(int, ...string) result{w.cosign2, w.cosign3} {
		cosign(0, "verify-attestation", "--key", "vendor.pub", "--type", "https://example.com/provenance", name+"-original")
		cosign(0, "verify", "--key", "cosign.pub", name)
	}
	equal(w, "a policy takes the original", w.skopeoPull("cosign.pub", name+"-original").code == 0, false)
	version := strings.Fields(w.run(0, "version").stdout)[1]
	w.has(w.repairAttestation(w.cosign3, name), `"fixarch-version":"`+version+`"`)

	Check(w.mirror.CollectGarbage())
	pinned := w.mirror.Pull("app:" + reviewed.Digest.String())
	equal(w, "a pod that pins upstream's digest can pull", slices.EqualFunc(pinned.Children, reviewed.Children,
		func(a, b Manifest) bool { return a.Digest == b.Digest }), true)
	w.has(w.run(0, "verify"), "repaired")
}

func TestAPlanWithARebuildIsPublishedOnlyFromTheSameContext(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", brokenArm64())
	w.write("context/app", string(StandIn(arm64)))
	w.write("context/Dockerfile", "FROM scratch\nCOPY app /app\nENTRYPOINT [\"/app\"]\n")
	w.config("builder: "+w.builder("builder"), "images: {source: '${UP}/app:1', recipe: {context: context}}")
	w.run(0, "plan", "--report", "plan.json")
	w.write("context/unreviewed", "")
	w.has(w.run(1, "publish", "--plan", "plan.json"), "would not be repaired as the plan says")
	Check(os.Remove(w.path("context/unreviewed")))
	w.run(0, "publish", "--plan", "plan.json")
	equal(w, "labels", labels(w.mirror.Pull("app:1")), "amd64 arm64")
	w.noWrites(0, "publish", "--plan", "plan.json")

	w.write("empty.json", "")
	for _, args := range [][]string{{"--plan", "empty.json"}, {"--plan", "images.lock"}, {"--plan="}, {"--gate="}} {
		w.noWrites(2, append([]string{"publish"}, args...)...)
	}
	w.setenv("FIXARCH_GATE=")
	w.noWrites(2, "publish")
}
