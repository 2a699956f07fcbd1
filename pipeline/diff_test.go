package pipeline_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/report"
)

func (w *world) tryDiff(before, after Manifest) (*pipeline.Diff, error) {
	w.up.Push("app:old", before)
	w.up.Push("app:new", after)
	w.up.Requests()
	ref := func(tag string) config.Reference { return Must(config.ParseReference(w.up.Host + "/app:" + tag)) }
	return pipeline.DiffImages(w.Context(), nil, w.options, pipeline.DiffOptions{Old: ref("old"), New: ref("new")})
}

func stack(layers ...Blob) Manifest { return Image{Entry: amd64, Layers: layers, OCI: true}.Build() }

func TestDiffReadsOnlyTheLayersThatDecide(t *testing.T) {
	text := func(name, content string) File { return Data(name, []byte(content)) }
	inBase := []File{text("etc/a", "a"), text("etc/b", "b")}
	base, middle := Layer(inBase...), Layer(text("app", "0"))
	private := text("app", "0")
	private.Mode, private.Uid = 0o600, 7
	for name, c := range map[string]struct {
		before, after []Blob
		files         string
		spared        []Blob
	}{
		"recompressed": {[]Blob{base, middle}, []Blob{ZstdLayer(inBase...), middle}, "", []Blob{base, ZstdLayer(inBase...), middle}},
		"the same paths": {
			[]Blob{base, middle}, []Blob{ZstdLayer(inBase...), Layer(text("app", "1"))},
			"/app changed[content]", []Blob{base, ZstdLayer(inBase...)},
		},
		"a patch":    {[]Blob{base, middle}, []Blob{base, middle, Layer(private)}, "/app changed[mode owner]", []Blob{base}},
		"a new file": {[]Blob{base}, []Blob{base, Layer(text("etc/a", "a"), text("etc/c", ""))}, "/etc/c added[]", nil},
		"a whiteout": {[]Blob{base, middle}, []Blob{base, middle, Layer(text(".wh.app", ""))}, "/app removed[]", []Blob{base}},
		"an opaque folder": {
			[]Blob{base, Layer(text("etc/a", "1"))}, []Blob{base, Layer(text("etc/.wh..wh..opq", ""), text("etc/a", "1"))},
			"/etc/b removed[]", nil,
		},
		"a folder that is made again": {
			[]Blob{base, Layer(text("etc/a", "1"))}, []Blob{base, Layer(text(".wh.etc", "")), Layer(text("etc/a", "1"))},
			"/etc/b removed[]", nil,
		},
		"a folder becomes a link": {
			[]Blob{base}, []Blob{base, Layer(Symlink("etc", "/x"))}, "/etc changed[type], /etc/a removed[], /etc/b removed[]", nil,
		},
		"hidden by a shared top": {[]Blob{Layer(text("app", "1")), middle}, []Blob{Layer(text("app", "2")), middle}, "", nil},
		"another order": {
			[]Blob{middle, Layer(text("app", "1"))}, []Blob{Layer(text("app", "1")), middle}, "/app changed[content]", nil,
		},
		"capabilities": {[]Blob{middle}, []Blob{Layer(text("app", "0").WithCapabilities(1))}, "/app changed[attributes]", nil},
		"a hard link": {
			[]Blob{Layer(text("a", "0"), text("b", "0"))}, []Blob{Layer(text("a", "0"), Hardlink("b", text("a", "0")))}, "", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			found := Must(w.tryDiff(stack(c.before...), stack(c.after...))).Platforms[0]
			files := filter.Map(found.Files, func(f pipeline.FileDiff) string { return fmt.Sprint(f.Path, " ", f.Change, f.Differs) })
			equal(w, "files", strings.Join(files, ", "), c.files)
			requests := strings.Join(w.up.Requests(), "\n")
			for _, layer := range c.spared {
				w.lacks(requests, layer.Digest.String())
			}
		})
	}
}

func TestDiffPairsPlatformsByTheirLayersFirst(t *testing.T) {
	x, y := TinyImage(amd64, "1").Build(), TinyImage(arm64, "1").Build()
	made := TinyImage(amd64, "1")
	made.Entry, made.Config, made.Layers = s390x, s390x, append(made.Layers, Layer(Program("app", TinyELF(s390x, ""))))
	for name, c := range map[string]struct {
		before, after Manifest
		want          string
	}{
		"swapped entries":   {List(x.As(arm64), y.As(amd64)), List(x, y), "amd64<arm64 changed 1 0, arm64<amd64 changed 1 0"},
		"an image, a list":  {y, List(x, y), "amd64< added 0 0, arm64< same 0 0"},
		"two lone images":   {x, y, "arm64<amd64 changed 1 1"},
		"a filter":          {List(x, y), List(y), "arm64< same 0 0, amd64< removed 0 0"},
		"made of a sibling": {List(x), List(x, made.Build()), "amd64< same 0 0, s390x<amd64 added 2 1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			got := filter.Map(Must(w.tryDiff(c.before, c.after)).Platforms, func(p pipeline.PlatformDiff) string {
				return fmt.Sprint(p.Platform, "<", p.OldPlatform, " ", p.Change, " ", len(p.Fields), len(p.Files))
			})
			equal(w, "platforms", strings.ReplaceAll(strings.Join(got, ", "), "linux/", ""), c.want)
		})
	}
}

func TestDiffRefusesWhatItCannotCompare(t *testing.T) {
	w := newWorld(t)
	chart := Artifact(ocispec.Manifest{}, NewBlob("application/vnd.cncf.helm.config.v1+json", []byte("{}")))
	broken := stack(NewBlob(ocispec.MediaTypeImageLayerGzip, Gzip([]byte("no tar"))))
	for cause, other := range map[string]Manifest{"an artifact": chart, "not a readable tar": broken} {
		_, err := w.tryDiff(stack(Layer()), other)
		equal(w, "a mistake of the user's", errors.As(err, new(*pipeline.UsageError)), true)
		w.has(fmt.Sprint(err), cause)
	}
}

func TestDiffKeepsAnImagesTextHarmless(t *testing.T) {
	w := newWorld(t)
	const hostile = "\x1b[2J\n::error::x|`<img src=x>\u202e"
	after := Image{
		Entry: amd64, Labels: map[string]string{hostile: hostile}, Env: []string{"A=1"},
		Layers: []Blob{Layer(Data(hostile, nil), Symlink("link", hostile))},
	}
	diff := Must(w.tryDiff(stack(Layer()), after.Build()))
	for _, format := range []report.Format{report.Text, report.Markdown, report.JSON} {
		var out strings.Builder
		Check(report.WriteDiff(&out, diff, format, report.Options{}))
		w.has(out.String(), "config.Env.A", "config.Labels.", "/link")
		w.lacks(out.String(), "\x1b", "\n::", "\u202e")
		if format == report.Markdown {
			w.lacks(out.String(), "x|", "`<img")
		}
	}
}

func TestDiffCountsTheFilesThatItHasNoRoomFor(t *testing.T) {
	w := newWorld(t)
	const count = 30_000
	files := []File{Program("zz", TinyELF(amd64, ""))}
	for i := range count {
		files = append(files, Data(fmt.Sprint(i), nil))
	}
	found := Must(w.tryDiff(stack(Layer()), stack(Layer(files...)))).Platforms[0]
	equal(w, "some are only counted", found.MoreFiles > 0, true)
	equal(w, "all", len(found.Files)+found.MoreFiles, count+1)
	equal(w, "the last, which is a program", found.Files[len(found.Files)-1].Path, "/zz")
}

func TestDiffOfLocksTellsChangesApart(t *testing.T) {
	w := newWorld(t)
	change := func(command func() outcome) string {
		before := pipeline.LockFile{Content: []byte(w.read("images.lock"))}
		command().ok()
		names := Must(pipeline.DiffLocks(before, pipeline.LockFile{Content: []byte(w.read("images.lock"))})).Names
		return strings.Join(filter.Map(names, func(n pipeline.NameDiff) string { return n.Change }), " ")
	}
	w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: [{source: '${UP}/app:1'}]")
	w.publish().ok()
	equal(w, "a re-check", change(w.recheck), "")
	w.config("images: [{source: '${UP}/app:1', env: {A: b}}]")
	equal(w, "a setting", change(w.publish), "repaired")
	w.up.Push("app:1", TinyList("2", amd64))
	equal(w, "a new source", change(w.publish), "moved")
	equal(w, "a rollback", change(func() outcome {
		return call(w, pipeline.Rollback, pipeline.RollbackOptions{Names: []string{"app:1"}})
	}), "rolled-back")
}

func TestDiffShowsOrExplainsEachChange(t *testing.T) {
	w, long := newWorld(t), "A="+strings.Repeat("x", 300)
	for want, envs := range map[string][2][]string{
		`xxnew"`:           {{long + "old"}, {long + "new"}},
		"such as in order": {{"A=1", "B=2"}, {"B=2", "A=1"}},
	} {
		diff := Must(w.tryDiff(Image{Entry: amd64, Env: envs[0]}.Build(), Image{Entry: amd64, Env: envs[1]}.Build()))
		var out strings.Builder
		Check(report.WriteDiff(&out, diff, report.Markdown, report.Options{}))
		w.has(out.String(), want)
	}
}

func TestDiffDoesNotAdviseDeletingAFileThatIsNoLock(t *testing.T) {
	other := pipeline.LockFile{Name: "images.yaml", Content: []byte("images: []")}
	if _, err := pipeline.DiffLocks(other, other); err == nil || strings.Contains(err.Error(), "delete") {
		t.Errorf("got %v", err)
	}
}
