package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

func (w *world) diff(args ...string) (d pipeline.Diff) {
	w.Helper()
	Check(json.Unmarshal([]byte(w.run(0, append([]string{"diff", "--output", "json"}, args...)...).stdout), &d))
	return d
}

// wrongTool is healthy on amd64, and on arm64 starts a program for amd64.
func wrongTool(release string) Manifest {
	image := func(platform string) Manifest {
		return Image{Entry: platform, Entrypoint: []string{"/bin/tool"}, Layers: []Blob{
			Layer(Data("etc/release", []byte(platform))), Layer(Program("bin/tool", TinyELF(amd64, release))),
		}}.Build()
	}
	return List(image(amd64), image(arm64))
}

func TestDiffShowsWhatARepairDid(t *testing.T) {
	w := newWorld(t)
	const armv7 = "linux/arm/v7"
	label := TinyImage(armv7, "1")
	label.Entry, label.Config = armv7, amd64
	source := w.up.Push("label:1", List(TinyImage(amd64, "1").Build(), label.Build()))
	w.up.Push("tool:1", wrongTool("1"))
	w.write("tool-arm64", string(TinyELF(arm64, "1")))
	w.config("images:", "- source: ${UP}/label:1",
		"- {source: '${UP}/tool:1', patch: {files: {/bin/tool: {file: './tool-{arch}'}}}}")
	w.run(0, "publish")

	w.up.Requests()
	w.mirror.Requests()
	relabel := w.run(0, "diff", w.up.Host+"/label:1", w.mirror.Host+"/label:1")
	w.has(relabel, `architecture "amd64" "arm"`, `variant - "v7"`, "2 fields, 0 layers, 0 files", "1 same, 1 changed")
	requests := append(w.up.Requests(), w.mirror.Requests()...)
	equal(w, "requests for the relabelled layer", count(requests, source.Children[1].Blobs[1].Digest.String()), 0)

	patch := w.noWrites(0, "diff", w.up.Host+"/tool:1", w.mirror.Host+"/tool:1")
	w.has(patch, "/bin/tool changed linux/amd64 -> linux/arm64 content")
	w.lacks(patch, "/etc/release")

	// Other programs' copies are the same image, in every kind of place.
	w.judge("crane", "pull", "--format=oci", w.mirror.Host+"/tool:1", "folder")
	w.judge("crane", "pull", "--platform", arm64, w.up.Host+"/tool:1", "saved")
	equal(w, "a folder's copy differs", w.diff("--exit-code", w.mirror.Host+"/tool:1", "oci:folder").Changed, false)
	w.stdin = w.read("saved")
	for _, old := range []string{"saved", "-"} {
		d := w.diff("--platform", "arm64", old, "folder")
		equal(w, "platforms", len(d.Platforms), 1)
		equal(w, "the patched file", d.Platforms[0].Files[0].Path, "/bin/tool")
	}
	w.has(w.run(4, "diff", "--exit-code", "-o", "markdown", "saved", "oci:folder"), "| `/bin/tool` | changed |")

	layers := w.diff("saved", "folder").Platforms[1].Layers
	damaged := "folder/blobs/sha256/" + layers[0].Digest.Encoded()
	w.write(damaged, strings.Repeat("x", len(w.read(damaged))))
	w.has(w.run(2, "diff", "--cache-dir", "empty", "saved", "folder"), "the layer "+layers[0].Digest.String())
	w.write("cut.tar", w.read("saved")[:1500])
	w.has(w.run(2, "diff", "cut.tar", "saved"), "cut.tar")
	w.has(w.run(2, "diff", "images.lock", "saved"), "two locks or two images")
	w.has(w.run(2, "diff", "images.lock", "other.lock"), "other.lock: no such file")
	w.has(w.run(2, "diff", "saved", w.up.Host+"/tool:2"), "tool:2")
	w.has(w.run(2, "diff", "--platform", "s390x", "saved", "folder"), "neither image has the platform linux/s390x")
}

func TestDiffOfLocksInAPullRequest(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"stays:1", "moves:1", "comes:1"} {
		w.up.Push(name, healthy(name))
	}
	w.config("images:", "- source: ${UP}/stays:1", "- source: ${UP}/moves:1")
	w.run(0, "publish")
	w.exec(0, "sh", "-c", "git init -q -b main && git add images.lock && git -c user.name=a -c user.email=a@b commit -qm a")
	w.up.Push("moves:1", mislabelled("2"))
	w.config("images:", "- source: ${UP}/stays:1", "- source: ${UP}/moves:1", "- source: ${UP}/comes:1")
	w.run(0, "publish")

	for _, script := range []string{
		`git show main:images.lock | "$0" diff - images.lock`,
		`"$0" diff <(git show main:images.lock) <(cat images.lock)`,
		`git show main:images.lock | iconv -t UTF-16 > old && "$0" diff old images.lock`,
	} {
		shown := w.exec(0, "bash", "-c", script, fixarch())
		w.has(shown, "comes:1 added", "moves:1 moved", "none -> relabelled", "3 names: 1 added, 1 moved, 1 unchanged.")
		w.lacks(shown, "stays:1")
	}
	w.has(w.run(0, "diff", "--exit-code", "images.lock", "images.lock"), "No difference, in 3 names.")
	w.has(w.run(2, "diff", "-", "images.lock"), "standard input", "it is empty")
	w.write("cut.lock", w.read("images.lock")[:200])
	w.has(w.run(2, "diff", "cut.lock", "images.lock"), "cut.lock: this is not a whole fixarch lock")
}
