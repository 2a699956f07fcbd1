package pipeline_test

import (
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/filter"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// toolImage starts /bin/init, which starts /bin/tool. On arm64 they are built for the given platforms.
func toolImage(initFor, toolFor string, more ...File) Manifest {
	image := func(platform, initFor, toolFor string) Manifest {
		files := []File{Program("bin/tini", TinyELF(initFor, "tini")), Program("bin/tool", TinyELF(toolFor, "tool"))}
		return Image{
			Entry: platform, Entrypoint: []string{"/bin/tini", "--", "/bin/tool"}, Layers: []Blob{Layer(append(files, more...)...)},
		}.Build()
	}
	return List(image(amd64, amd64, amd64), image(arm64, initFor, toolFor))
}

func (o outcome) needless() string {
	isOne := func(note string) bool { return strings.Contains(note, "no longer applies") }
	notes := filter.Where(o.Notes, isOne)
	if len(notes) > 1 {
		o.w.Errorf("one entry has several notes: %q", notes)
	}
	return strings.Join(notes, "")
}

func TestANeedlessPatchIsMentionedOnce(t *testing.T) {
	w := newWorld(t)
	w.write("tini-arm64", string(TinyELF(arm64, "ours")))
	w.write("tool-arm64", string(TinyELF(arm64, "ours")))
	w.config("replicas: ['${MIRROR}/second']", "images:", "- source: ${UP}/app", "  tags: {semver: '>=1'}", "  names: [a, b]",
		"  patch: {files: {/bin/tini: {file: './tini-{arch}'}, /bin/tool: {file: './tool-{arch}'}}}")
	w.up.Push("app:1.0", toolImage(amd64, amd64))
	w.up.Push("app:2.0", toolImage(arm64, arm64))
	equal(w, "while one tag needs it", w.publish().ok().needless(), "")
	w.options.Only = []string{"app:2.0"}
	equal(w, "for the other tag alone", w.publish().ok().needless(), "")
	w.options.Only = nil

	w.up.Push("app:1.0", toolImage(arm64, amd64))
	for _, command := range []func() outcome{w.plan, w.publish, w.publish} {
		note := command().ok().needless()
		w.has(note, "need not replace /bin/tini:", "on line 4")
		w.lacks(note, "/bin/tool")
	}

	w.up.Push("app:1.0", toolImage(arm64, arm64))
	for _, command := range []func() outcome{w.plan, w.publish, w.publish} {
		w.has(command().ok().needless(), "The patch is not used")
	}
	w.options.Only = []string{"app:2.0"}
	w.has(w.plan().ok().needless(), "The patch is not used")
	w.options.Only = nil

	var notes string
	for index := range 3 {
		w.options.Shard = pipeline.Shard{Index: index, Count: 3}
		notes += w.plan().ok().needless()
	}
	equal(w, "notes of all shards", strings.Count(notes, "no longer applies"), 1)
	w.options.Shard = pipeline.Shard{}

	w.up.Push("app:3.0", List(Image{Entry: arm64, Entrypoint: []string{"/x"}, Layers: []Blob{Layer(
		Program("x", TinyELF(amd64, "")), Program("y", TinyELF(arm64, "")))}}.Build().As(arm64), TinyImage(amd64, "").Build()))
	failed := w.publish()
	equal(w, "a tag that the patch does not fit passes", failed.passed(), false)
	equal(w, "with a tag that has failed", failed.needless(), "")
}

func TestANeedlessAllowanceIsMentioned(t *testing.T) {
	w := newWorld(t)
	w.config("images:", "- source: ${UP}/app:1", "  allow:",
		"  - {code: foreign-file, path: /opt/a, reason: r}", "  - {code: foreign-file, path: /opt/z, reason: r}",
		"  - {code: foreign-file, path: '/opt/many/*', reason: r}", "  - {code: run-as-non-root, reason: r}")
	stray := func(names ...string) []File {
		return filter.Map(names, func(name string) File { return Program("opt/"+name, TinyELF(s390x, name)) })
	}
	w.up.Push("app:1", toolImage(arm64, arm64, stray("a", "many/1", "many/2", "many/3", "many/4", "many/5", "z")...))
	equal(w, "where the findings only count a file", w.publish().ok().needless(), "")

	w.up.Push("app:1", toolImage(arm64, arm64, stray("a", "many/1")...))
	for range 2 {
		note := w.publish().ok().needless()
		w.has(note, "The `allow` of foreign-file at /opt/z accepts no finding.")
		w.lacks(note, "/opt/a", "/opt/many", "run-as-non-root")
	}
}
