package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/filter"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// pushWorkloadImages has images whose arm64 is healthy, mislabelled, foreign and absent.
func (w *world) pushWorkloadImages() {
	tool := func(platform string) File { return Program("tool", StandIn(platform)) }
	w.up.Push("healthy:1", healthy("a"))
	w.up.Push("mislabelled:1", mislabelled("b"))
	w.up.Push("foreign:1", List(right(amd64, tool(amd64)), app(arm64, arm64, amd64, tool(arm64)).Build()))
	w.up.Push("amd64:1", List(right(amd64)))
	w.up.Push("arm64:1", List(right(arm64)))
}

// deploymentOf has a container for each image, and gives each the fields.
func (w *world) deploymentOf(name, spec, fields string, images ...string) string {
	containers := filter.Map(images, func(image string) string {
		return fmt.Sprintf("{name: %s, image: '%s/%[1]s:1', %[3]s}", image, w.up.Host, fields)
	})
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {a: %[1]s}}, "+
		"template: {metadata: {labels: {a: %[1]s}}, spec: {containers: [%s], %s}}}}\n", name, strings.Join(containers, ", "), spec)
}

// inShort reads "faulty: amd64 starts, arm64 fails; error wrong-binary patch".
func inShort(workload *pipeline.Workload) string {
	states := filter.Map(workload.Platforms, func(p pipeline.Placement) string {
		return strings.TrimPrefix(p.Platform, "linux/") + " " + string(p.State)
	})
	text := fmt.Sprintf("%s: %s", workload.Status, strings.Join(states, ", "))
	for _, f := range workload.Findings {
		text += strings.TrimRight(fmt.Sprintf("; %s %s %s", f.Severity, f.Code, f.Repair), " ")
	}
	return text
}

func TestAuditSaysOnWhichNodesEachWorkloadStarts(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	const onAMD64, onARM64 = "nodeSelector: {kubernetes.io/arch: amd64}", "nodeSelector: {kubernetes.io/arch: arm64}"
	const onBoth = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}]}]}}}"
	for _, c := range []struct {
		code                                 int
		platform, spec, fields, images, want string
	}{
		{0, "", "", "", "healthy", "healthy: amd64 starts, arm64 starts"},
		{1, "", "", "", "mislabelled", "faulty: amd64 starts, arm64 fails; error config-mismatch relabel"},
		{1, "", "", "", "foreign", "faulty: amd64 starts, arm64 fails; error wrong-binary patch"},
		{0, "", "", "command: [/tool]", "foreign", "healthy: amd64 starts, arm64 starts"},
		{0, "", onAMD64, "", "foreign", "healthy: amd64 starts, arm64 excluded"},
		{0, "", "", "", "healthy amd64", "healthy: amd64 starts, arm64 missing"},
		{0, "", onBoth, "", "amd64", "healthy: amd64 starts, arm64 missing; warning missing-platform"},
		{1, "", onARM64, "", "amd64", "faulty: amd64 excluded, arm64 missing; error missing-platform patch"},
		{1, "", "", "", "amd64 arm64", "faulty: amd64 missing, arm64 missing; error missing-platform; error missing-platform"},
		{1, "", "nodeSelector: {kubernetes.io/arch: aarch64}", "", "amd64", "faulty: amd64 excluded; error missing-platform manifest"},
		{0, "", "initContainers: [{name: i, image: '${INIT}'}]", "", "amd64", "healthy: amd64 unknown"},
		{1, arm64, "volumes: [{name: v, image: {reference: '" + w.up.Host + "/amd64:1'}}]", "", "healthy", "faulty: arm64 missing; error missing-platform patch"},
		{0, "", "volumes: [{name: v, image: {reference: '" + w.up.Host + "/foreign:1'}}]", "", "healthy", "healthy: amd64 starts, arm64 starts"},
		{1, arm64, "", "", "healthy amd64", "faulty: arm64 missing; error missing-platform patch"},
		{0, arm64, onAMD64, "", "amd64", "healthy: arm64 excluded"},
		{3, "", "", "", "healthy absent", "failed: amd64 unknown, arm64 unknown"},
	} {
		w.stdin = w.deploymentOf("a", c.spec, c.fields, strings.Fields(c.images)...)
		args := []string{"audit", "--from-list", "-"}
		if c.platform != "" {
			args = append(args, "--platform", c.platform)
		}
		equal(w, fmt.Sprint(c), inShort(w.report(c.code, args...).Workloads[0]), c.want)
	}
}

func TestAFindingIsLeftOutOnlyIfNobodyMeetsIt(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	w.write("own.yaml", w.deploymentOf("own", "", "command: [/tool]", "foreign"))
	w.write("plain.yaml", w.deploymentOf("plain", "", "", "foreign"))
	w.has(w.run(0, "audit", "--from-list", "own.yaml"), "Left out: 1 finding (wrong-binary) that no workload meets")
	equal(w, "beside its reference", codes(w.report(1, "audit", "--from-list", "own.yaml", w.up.Host+"/foreign:1").Images[0]), "wrong-binary")
	equal(w, "beside another pod", codes(w.report(1, "audit", "--from-list", "own.yaml", "--from-list", "plain.yaml").Images[0]), "wrong-binary")
}

func TestManyWorkloadsReadAnImageOnce(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	requests := func(workloads int) int {
		w.stdin = ""
		for i := range workloads {
			w.stdin += w.deploymentOf(fmt.Sprint("a", i), "", fmt.Sprintf("args: [a%d]", i), "healthy")
		}
		w.forget()
		w.up.Requests()
		equal(w, "workloads", len(w.report(0, "audit", "--from-list", "-").Workloads), workloads)
		return len(w.up.Requests())
	}
	equal(w, "requests", requests(200), requests(1))
}

func TestEachFormatReportsByWorkload(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	w.write("compose.yaml", fmt.Sprintf(`name: shop
services:
  web:
    image: %s/healthy:1
    healthcheck:
      test: [CMD, wget]
`, w.up.Host))
	printed := w.run(1, "audit", "--from-list", "compose.yaml", "--report", "r.sarif", "--report", "r.md", "--report", "r.html")
	w.has(printed, "ComposeService shop web FAULT FAULT manifest entrypoint-missing", "linux/amd64, linux/arm64",
		"line 5 of compose.yaml", "A patch does not repair it.", "1 image: 1 healthy. 1 workload: 1 faulty.")
	w.has(w.read("r.md"), "| ComposeService | `shop` | `web` | ❌ FAULT | ❌ FAULT | manifest | entrypoint-missing |")
	w.has(w.read("r.html"), "<h2>ComposeService shop/web</h2>", "in its healthcheck")
	var sarif struct {
		Runs []struct {
			Results []struct {
				Locations []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           struct{ StartLine int }
					}
				}
			}
		}
	}
	Check(json.Unmarshal([]byte(w.read("r.sarif")), &sarif))
	equal(w, "SARIF's results", fmt.Sprint(sarif.Runs[0].Results), "[{[{{{compose.yaml} {5}}}]}]")
}

func TestAuditJudgesWhatTheMirrorServes(t *testing.T) {
	for _, mirror := range []string{"${MIRROR}/k8s", "oci:./mirror"} {
		t.Run(mirror, func(t *testing.T) {
			w := newWorld(t)
			w.pushWorkloadImages()
			w.write("images.yaml", "mirror: "+mirror+`
images:
  - ${UP}/mislabelled:1
  - {source: '${UP}/foreign:1', allow: [{code: wrong-binary, reason: emulated}]}
`)
			pinned := strings.Replace(w.deploymentOf("pinned", "", "", "mislabelled"), ":1'", "@"+mislabelled("b").Digest.String()+"'", 1)
			tagged := w.deploymentOf("tagged", "", "", "mislabelled", "foreign")
			w.stdin = tagged
			w.has(w.run(1, "audit", "--mirrored", "--from-list", "-"), "missing-tag", "does not exist")
			w.run(0, "publish")

			w.up.Requests()
			w.stdin = tagged + pinned
			w.has(w.noWrites(0, "audit", "--mirrored", "--from-list", "-"), "2 workloads: 2 healthy", "Accepted: emulated", "has changed that pin")
			w.stdin = w.deploymentOf("other", "", "", "healthy")
			equal(w, "an image that is not mirrored", inShort(w.report(1, "audit", "--mirrored", "--from-list", "-").Workloads[0]),
				"faulty: ; error missing-tag publish")
			equal(w, "requests to upstream", len(w.up.Requests()), 0)
			w.has(w.run(2, "audit", "--mirrored"), "fixarch verify")
		})
	}
}

func TestAFindingNamesItsPodUnlessTheOwnersTemplateHasItToo(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	w.stdin = w.deploymentOf("web", "", "command: [/absent]", "healthy") + fmt.Sprintf(`---
kind: Pod
metadata: {name: web-h-1, labels: {pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: web-h}]}
spec:
  containers:
  - {name: healthy, image: '%s/healthy:1', command: [/absent], volumeMounts: [{name: token, mountPath: /token}]}
  - {name: injected, image: '%[1]s/foreign:1'}
`, w.up.Host)
	args := []string{"audit", "--platform", arm64, "--from-list", "-"}
	where := func(f pipeline.WorkloadFinding) string { return f.Pod + "/" + f.Container }
	equal(w, "findings", fmt.Sprint(filter.Map(w.report(1, args...).Workloads[0].Findings, where)), "[/healthy web-h-1/injected]")
	w.has(w.run(1, args...), "pod web-h-1, container injected")
}

func TestAPatchRepairsAForeignFileThatOnlyAPodStarts(t *testing.T) {
	w := newWorld(t)
	helper := Program("opt/helper", StandIn(amd64))
	w.up.Push("stray:1", List(right(amd64, helper), right(arm64, helper)))
	w.write("app.yaml", w.deploymentOf("a", "", "command: [/opt/helper]", "stray"))
	workload := w.report(1, "audit", "--from-list", "app.yaml").Workloads[0]
	equal(w, "before", inShort(workload), "faulty: amd64 starts, arm64 fails; error wrong-binary patch")
	w.has(workload.Findings[0].Patch, "/opt/helper: {go:")

	w.write("helper", string(StandIn(arm64)))
	w.config("images: {source: '${UP}/stray:1', patch: {files: {/opt/other: {file: ./helper}}}}")
	w.has(w.run(0, "publish"), "The patch is not used")
	w.config("images: {source: '${UP}/stray:1', patch: {files: {/opt/helper: {file: ./helper}}}}")
	w.write("helper", string(StandIn(amd64)))
	w.has(w.run(1, "publish"), "in the patched image, /opt/helper is built for linux/amd64")
	w.write("helper", string(StandIn(arm64)))
	w.lacks(w.run(0, "publish"), "The patch is not used")
	w.run(0, "verify")
	equal(w, "after", inShort(w.report(0, "audit", "--mirrored", "--from-list", "app.yaml").Workloads[0]), "healthy: amd64 starts, arm64 starts")
}

func TestAWorkloadWhoseImageIsAVariableHasARowAndIsNotCalledHealthy(t *testing.T) {
	w := newWorld(t)
	w.pushWorkloadImages()
	w.stdin = "services: {web: {image: '" + w.up.Host + "/healthy:1'}, db: {image: '${DB}'}}"
	w.has(w.run(0, "audit", "--from-list", "-"), "2 workloads: 1 healthy, 1 not judged.")
	equal(w, "db", inShort(w.report(0, "audit", "--platform", arm64, "--from-list", "-").Workloads[1]), "not-judged: arm64 unknown")
}
