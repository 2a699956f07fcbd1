package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

func TestDebiansEtcdIsRelabelledAndSigned(t *testing.T) {
	w := newWorld(t)
	var children []Manifest
	for _, arch := range Architectures {
		children = append(children, w.debianEtcd(arch, amd64).Build())
	}
	source := w.up.Push("etcd:3.4.23-0", List(children...))
	w.signed("images: [{source: '${UP}/etcd:3.4.23-0', recipe: etcd}]")

	w.has(w.noWrites(0, "plan"), "linux/arm64 config-mismatch (said amd64) relabel", "MB to upload")
	w.has(w.run(0, "publish"), "linux/arm64 config-mismatch (said amd64) relabelled", "1 image: 1 mended")

	mirrored := w.mirror.Pull("etcd:3.4.23-0")
	equal(w, "labels", labels(mirrored), "amd64 arm arm64 ppc64le s390x")
	equal(w, "media type", mirrored.MediaType, DockerList)
	equal(w, "the healthy child", mirrored.Children[0].Digest, source.Children[0].Digest)
	w.cosign3(0, "verify", "--key", "cosign.pub", w.mirror.Host+"/etcd:3.4.23-0")
	for i, c := range mirrored.Children {
		equal(w, "the program's machine", machineOf(c, "usr/local/bin/etcd"), machines[Architectures[i]])
		for n, layer := range c.Blobs[1:] {
			equal(w, "layer", layer.Digest, source.Children[i].Blobs[1+n].Digest)
		}
		w.has(string(c.Blobs[0].Content), `"x-vendor":"kept"`)
		equal(w, "ETCD_UNSUPPORTED_ARCH is set on "+Architectures[i], len(configOf(c).Config.Env) == 1, Architectures[i] != "amd64" && Architectures[i] != "ppc64le")
		w.cosign3(0, "verify", "--key", "cosign.pub", w.mirror.Host+"/etcd@"+c.Digest.String())
	}
	w.judge("crane", "validate", "--remote", w.mirror.Host+"/etcd:3.4.23-0")
	etcd := w.emulated(child(mirrored, arm64), "/usr/local/bin/etcd")
	w.has(w.exec(0, etcd[0], append(etcd[1:], "--version")...), "etcd Version: 3.4", "linux/arm64")

	w.has(w.noWrites(0, "publish"), "Nothing was written")
	w.forget()
	w.noWrites(0, "publish")
	w.noWrites(0, "verify")
}

func TestTheRootConfigPublishesToALayoutAndARegistry(t *testing.T) {
	w := newWorld(t)
	KubernetesFaults(w.up.Store)
	w.write("images.yaml", string(Must(os.ReadFile(filepath.Join(rig.Root(), "images.yaml")))))
	w.setenv("UPSTREAM=" + w.up.Host)
	w.run(0, "keygen")
	w.run(1, "audit", "--config")
	w.run(0, "publish", "--config", "images.yaml")
	equal(w, "healthy pause", w.mirror.Digest("pause:3.4.1"), w.up.Digest("pause:3.4.1"))
	for _, name := range []string{"etcd:3.4.13-0", "coredns/coredns:v1.8.0", "coredns:v1.8.0", "coredns:1.8.0"} {
		equal(w, name, labels(w.mirror.Pull(name)), "amd64 arm arm64 ppc64le s390x")
	}

	w.setenv("MIRROR=")
	equal(w, "digest in a layout", w.report(0, "publish").Images[0].Digest, w.mirror.Digest("etcd:3.4.13-0"))
	index := w.read("mirror/index.json")
	w.forget()
	equal(w, "changed", w.report(0, "publish").Changed, false)
	equal(w, "index.json", w.read("mirror/index.json"), index)
	w.run(0, "verify")
	equal(w, "images in the layout", len(w.report(0, "audit", "oci:mirror").Images), 6)
	w.has(w.judge("skopeo", "inspect", "--raw", "oci:mirror:etcd:3.4.13-0"), "ppc64le")
}

func TestTheDemoRuns(t *testing.T) {
	w := newWorld(t)
	output := Must(rig.GoWithBuildFlags(rig.Root(), nil, "run", "./test/demo", fixarch()))
	w.has(output, "stand-ins", "2 faulty, 1 healthy", "2 mended, 1 healthy", "3 images: 3 healthy")
	w.has(output, "/sbin/tini: {image: IMAGE", "mixed-binaries patched")
	w.has(output, "serving 6 names", "/etcd:3.4.13-0 for linux/arm64.")
}

func TestOneImagesFailureKeepsItsTagAndSparesTheOthers(t *testing.T) {
	t.Parallel()
	next := mislabelled("new")
	layer := next.Children[1].Blobs[1].Digest.String()
	corrupt := func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := recorded(r, registry)
		answer.Body.Bytes()[answer.Body.Len()/2] ^= 1
		replay(w, answer)
	}
	for name, c := range map[string]struct {
		up, mirror rig.Hook
		cause      string
	}{
		"denied layer":     {up: when(deny, "GET", layer), cause: "403 Forbidden"},
		"corrupt layer":    {up: when(corrupt, "GET", layer), cause: "is corrupt"},
		"denied upload":    {mirror: when(deny, "POST /v2/app/blobs"), cause: "may push there"},
		"denied signature": {mirror: when(deny, "PUT /v2/app/", ".sig"), cause: "storing signatures"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			old := w.mirror.Push("app:1", healthy("old"))
			w.up.Push("app:1", next)
			other := w.up.Push("other:1", healthy("other"))
			w.signed("images:", "- ${UP}/app:1", "- ${UP}/other:1")
			w.up.SetHook(c.up)
			w.mirror.SetHook(c.mirror)

			w.has(w.run(3, "publish").stderr, "/app:1", c.cause)
			equal(w, "the old tag", w.mirror.Digest("app:1"), old.Digest)
			equal(w, "the other image", w.mirror.Digest("other:1"), other.Digest)

			w.up.SetHook(nil)
			w.mirror.SetHook(nil)
			equal(w, "the tag's last digest", w.report(0, "publish").Images[0].Names[0], pipeline.Name{Reference: w.mirror.Host + "/app:1", State: pipeline.Moved, Previous: old.Digest})
		})
	}
}

func TestTheTagIsTheLastWrite(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.signed("images: ${UP}/app:1")
	w.run(0, "publish")
	writes := w.mirror.Writes()
	equal(w, "the last write", writes[len(writes)-1], "PUT /v2/app/manifests/1")
	equal(w, "writes upstream", len(w.up.Writes()), 0)
}

func TestEnvAndNames(t *testing.T) {
	w := newWorld(t)
	w.up.Push("coreos/app:v3.10", healthy(""))
	w.config("flatten: true", "images:", "- source: ${UP}/coreos/app", "  tags: v3.10", "  names: [coreos/app, 'x/other:{version}-0']",
		"  env: {ALL: 3.10, linux/arm64: {ONE: 'a b'}}")
	w.has(w.run(0, "publish"), "unsigned")
	m := w.mirror.Pull("other:3.10-0")
	equal(w, "the flat name", w.mirror.Digest("app:v3.10"), m.Digest)
	equal(w, "amd64", strings.Join(configOf(m.Children[0]).Config.Env, ","), "ALL=3.10")
	equal(w, "arm64", strings.Join(configOf(m.Children[1]).Config.Env, ","), "ALL=3.10,ONE=a b")
	w.run(0, "verify")
}

func TestBadInputContactsNobody(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	w.write("bad.yaml", "mirror: ${MIRROR}\nimages:\n  - source: ${UP}/app:1\n    platform: arm64\n  - ${NOT_SET}/b:1\n")
	for args, want := range map[string]string{
		"publish --config bad.yaml":  `bad.yaml:4: unknown key "platform" in images: the nearest valid key is "platforms"`,
		"plan --config bad.yaml":     "bad.yaml:5: the variable NOT_SET",
		"publish --config none.yaml": "fixarch init",
		"publish --output xml":       "choose one of text, json",
		"publish --shard 2/2":        "shards count from 0",
		"publish --shard half":       "like 0/4",
		"publish --only nothing":     "matches no source",
		"publish --locked":           "publish once without --locked",
		"publish --report a.pdf":     "ends in .txt",
		"publish --jobs 0":           "more than 0",
		"publish extra":              "--help",
		"pubish":                     "Did you mean",
		"audit":                      "name an image",
		"audit UPPER/Case:1":         "not an image reference",
		"audit --platform z80 a.b/c": "not a platform",
		"export":                     `"to" not set`,
		"import a.tar":               "--config or --mirror",
	} {
		w.has(w.run(2, strings.Fields(args)...).stderr, want)
	}
	w.setenv("FIXARCH_OUTPUT=xml")
	w.has(w.run(2, "plan").stderr, "FIXARCH_OUTPUT")
	equal(w, "requests", len(slices.Concat(w.up.Requests(), w.mirror.Requests())), 0)
}

func TestFlagsComeFromTheEnvironmentAndConfigFromStdin(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", healthy(""))
	w.stdin = "mirror: ${MIRROR}\nimages: ${UP}/app:1\n"
	w.setenv("FIXARCH_CONFIG=-", "FIXARCH_OUTPUT=json", "FIXARCH_REPORT=a.md,out/b.html", "FIXARCH_CACHE_DIR=kept")
	w.has(w.run(0, "publish").stdout, `"status": "healthy"`)
	w.has(w.run(0, "plan", "--output", "text").stdout, "Nothing to write")
	equal(w, "files", w.exists("a.md") && w.exists("out/b.html") && w.exists("kept"), true)
}

func TestKeygenAndCompletion(t *testing.T) {
	w := newWorld(t)
	w.run(0, "keygen")
	key := w.read("cosign.key")
	equal(w, "the key's mode", Must(os.Stat(w.path("cosign.key"))).Mode().Perm(), 0o600)
	w.has(w.run(2, "keygen").stderr, "exists already")
	w.has(w.run(2, "keygen", "--key", "hashivault://mirror").stderr, "cosign generate-key-pair --kms")
	equal(w, "the key", w.read("cosign.key"), key)
	w.has(w.run(0, "completion", "bash").stdout, "__start_fixarch")
	equal(w, "cosign's public key", w.judge("cosign", "public-key", "--key", "cosign.key").stdout, w.read("cosign.pub"))
}

func TestATerminalGetsBarsAndColour(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.up.SetHook(when(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		time.Sleep(400 * time.Millisecond) // longer than one frame
		registry.ServeHTTP(w, r)
	}, "/blobs/"))
	w.config("images: ${UP}/app:1")
	onTerminal := func(args string) result {
		return w.judge("script", "--quiet", "--return", "--command", "stty cols 100 rows 30; "+fixarch()+" "+args, "/dev/null")
	}
	w.has(onTerminal("publish"), "0 of 1 images done", "─", "\x1b[36mrelabelled")
	w.setenv("NO_COLOR=1")
	w.lacks(onTerminal("plan --progress none"), "\x1b")
}
