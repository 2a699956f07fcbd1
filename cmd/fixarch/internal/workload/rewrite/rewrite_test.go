package rewrite

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"golang.org/x/text/encoding/unicode"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// spelt turns <a> into a digest of that letter.
var spelt = func() *strings.Replacer {
	var pairs []string
	for _, letter := range strings.Split("abcdef", "") {
		pairs = append(pairs, "<"+letter+">", "sha256:"+strings.Repeat(letter, 64))
	}
	return strings.NewReplacer(pairs...)
}()

const images = `mirror: m.io/k8s
images:
- r.io/app:1@<a>
- r.io/app@<a>
- r.io/app:2
- nginx:latest
- {source: r.io/db, tags: {semver: '>=15', latest: 1}}
- {source: r.io/old:v1.10, names: 'new:{version}'}
- {source: up.io/k8s/pause:3.10, names: pause}
- k8s.gcr.io/etcd:3
`

func locked(name, source, from, to string) pipeline.Image {
	d := func(text string) digest.Digest { return digest.Digest(spelt.Replace(text)) }
	return pipeline.Image{
		Names:        []pipeline.Name{{Reference: name}},
		Source:       source,
		SourceDigest: d(from),
		Digest:       d(to),
		Platforms: []pipeline.Platform{
			{SourceDigest: d("<e>"), Digest: d(map[bool]string{true: "<e>", false: "<f>"}[from == to])},
		},
	}
}

func newMirror(t testing.TB, hasLock bool) *Mirror {
	t.Helper()
	cfg, err := config.Read(strings.NewReader(spelt.Replace(images)), "images.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	m, err := NewMirror(cfg, []pipeline.Image{
		locked("app:1", "app:1", "<a>", "<b>"),
		locked("app:pinned-sha256-"+strings.Repeat("a", 64), "app", "<a>", "<a>"),
		locked("library/nginx:latest", "library/nginx:latest", "<c>", "<c>"),
		locked("etcd:3", "etcd:3", "<c>", "<c>"),
		locked("db:15", "db:15", "<c>", "<c>"),
		locked("db:16", "db:16", "<d>", "<d>"),
		locked("new:1.10", "old:v1.10", "<c>", "<c>"),
		locked("pause:3.10", "k8s/pause:3.10", "<c>", "<c>"),
	}, hasLock)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestLookup(t *testing.T) {
	for _, c := range []struct {
		asked       string
		pin, noLock bool
		want        string
		err         error
	}{
		{asked: "r.io/app:1", want: "m.io/k8s/app:1"},
		{asked: "r.io/app:1", pin: true, want: "m.io/k8s/app:1@<b>"},
		{asked: "r.io/app:1@<a>", want: "m.io/k8s/app:1@<b>"},
		{asked: "r.io/app@<a>", want: "m.io/k8s/app@<b>"},
		{asked: "r.io/app:other@<e>", want: "m.io/k8s/app:other@<f>"},
		{asked: "m.io/k8s/app:1@<a>", want: "m.io/k8s/app:1@<b>"},
		{asked: "nginx", want: "m.io/k8s/library/nginx"},
		{asked: "nginx", pin: true, want: "m.io/k8s/library/nginx:latest@<c>"},
		{asked: "r.io/db:15", want: "m.io/k8s/db:15"},
		{asked: "r.io/old:v1.10", want: "m.io/k8s/new:1.10"},
		{asked: "registry.k8s.io/pause:3.10", want: "m.io/k8s/pause:3.10"},
		{asked: "registry.k8s.io/etcd:3", want: "m.io/k8s/etcd:3"},
		{asked: "r.io/app:2", noLock: true, want: "m.io/k8s/app:2"},
		{asked: "r.io/app:2", err: errNotPublished},
		{asked: "r.io/app:3", err: errNotListed},
		{asked: "other.io/app:1", err: errNotListed},
		{asked: "r.io/db:17", err: errNotListed},
		{asked: "r.io/app:1@<d>", err: errOtherDigest},
		{asked: "r.io/app:1@<a>", noLock: true, err: errNoLock},
		{asked: "r.io/app:1", pin: true, noLock: true, err: errNoLock},
		{asked: "m.io/k8s/own:1", err: errNotOurs},
	} {
		m := newMirror(t, !c.noLock)
		asked, _ := config.ParseReference(spelt.Replace(c.asked))
		got, err := m.Lookup(asked, c.pin)
		if !errors.Is(err, c.err) || err == nil && got.String() != spelt.Replace(c.want) ||
			err != nil && got != asked {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
		if again, _ := m.Lookup(got, c.pin); again != got {
			t.Errorf("%+v: a second time, %s became %s", c, got, again)
		}
	}
}

func TestANamespaceHasOnlyItsOwnTagsOfASharedRepository(t *testing.T) {
	const text = "{mirror: m.io, images: [{source: 'r.io/team/*', tags: {latest: 1}}, other.io/team/app:9]}"
	cfg, err := config.Read(strings.NewReader(text), "images.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := NewMirror(cfg, []pipeline.Image{
		locked("team/app:1", "team/app:1", "<a>", "<a>"), locked("team/app:9", "team/app:9", "<b>", "<b>"),
	}, true)
	for asked, want := range map[string]error{
		"r.io/team/app:1": nil, "other.io/team/app:9": nil, "r.io/team/app:9": errNotListed,
	} {
		ref, _ := config.ParseReference(asked)
		if _, err := m.Lookup(ref, false); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", asked, err, want)
		}
	}
}

func TestALookupLooksAtFewOfManyImages(t *testing.T) {
	text := "mirror: m.io\nimages:\n"
	for i := range 200 {
		text += fmt.Sprintf("- r.io/app:%d\n- r.io/app%[1]d:1\n- {source: r.io/db%[1]d, tags: {semver: '>=1'}}\n", i)
	}
	cfg, err := config.Read(strings.NewReader(text), "images.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := NewMirror(cfg, nil, false)
	for _, name := range []string{"app:150", "app150:1", "db150:2.0.0"} {
		asked, want := config.Mirror{Host: "r.io"}.At(name), cfg.Mirror.At(name)
		for _, ref := range []config.Reference{asked, want} {
			if got, err := m.Lookup(ref, false); got != want || err != nil || len(m.targetsFor(ref, want)) > 2 {
				t.Errorf("%s: got %s and %v, among %d", ref, got, err, len(m.targetsFor(ref, want)))
			}
		}
	}
}

// In the sample, [[old|new]] marks each change.
const sample = `# r.io/app:1 in a comment
x-base: &base [[nginx|m.io/k8s/library/nginx]]   # why
---
kind:   Pod
spec:
  containers:
  - {image: "[[r.io/app:1@<a>|m.io/k8s/app:1@<b>]]", args: ['--db=[[r.io/db:16|m.io/k8s/db:16]]', --bind=:80]}
  initContainers: [{image: *base}]
  image:
    tag: [[v1.10|"1.10"]]
    repository: '[[old|k8s/new]]'
    registry: [[r.io|m.io]]
  driver: {repository: [[r.io|m.io/k8s]], image: db, version: 16}
data:
  a.json: |
    {"helperImage": "[[r.io\/app:1|m.io/k8s/app:1]]"}
`

func sides(marked string) (before, after string) {
	for _, part := range strings.Split(spelt.Replace(marked), "[[") {
		change, rest, found := strings.Cut(part, "]]")
		old, replacement, _ := strings.Cut(change, "|")
		if !found {
			old, replacement = part, part
		}
		before, after = before+old+rest, after+replacement+rest
	}
	return before, after
}

func TestOnlyTheReferencesChangeHoweverTheFileIsSaved(t *testing.T) {
	m := newMirror(t, true)
	for name, save := range map[string]func(string) string{
		"plain":   func(s string) string { return s },
		"Windows": func(s string) string { return "\ufeff" + strings.ReplaceAll(strings.TrimSpace(s), "\n", "\r\n") },
		"UTF-16": func(s string) string {
			text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return text
		},
	} {
		before, after := sides(sample)
		for _, text := range []string{before, after} {
			result, err := m.File([]byte(save(text)), false)
			if err != nil || string(result.Content) != save(after) || len(result.Missing)+len(result.Skipped) > 0 {
				t.Errorf("%s: %v %v %v\n%s", name, err, result.Missing, result.Skipped, result.Content)
			}
		}
	}
}

func TestPinningAnImageInParts(t *testing.T) {
	for _, marked := range []string{
		`{"image": {"repository": "[[r.io/db|m.io/k8s/db]]", "tag": [[16|"16@<d>"]]}}`,
		`image: {repository: [[r.io/db|m.io/k8s/db]], tag: 16, digest: "[[|<d>]]"}`,
		`image: {repository: [[r.io/app|m.io/k8s/app]], tag: 1, digest: [[<a>|<b>]]}`,
	} {
		checkRewrite(t, marked, true)
	}
}

func TestAHubChangesOnlyIfItCanLeadAllOfItsImagesToTheMirror(t *testing.T) {
	for marked, pin := range map[string]bool{
		"global: {hub: [[r.io|m.io/k8s]], tag: 1, a: {image: app}}\nb: {image: db, tag: 16}": false,
		"hub: r.io\ntag: 1\na: {image: [[app|m.io/k8s/app:1@<b>]]}":                          true,
		"hub: r.io\ntag: 1\na: {image: [[app|m.io/k8s/app:1]]}\nb: {image: absent}":          false,
		"hub: r.io\ntag: v1.10\na: {image: [[old|m.io/k8s/new:1.10]]}":                       false,
	} {
		checkRewrite(t, marked, pin)
	}
}

func TestARegistryThatImagesShare(t *testing.T) {
	checkRewrite(t, "registry: [[r.io|m.io/k8s]]\na: {image: app, tag: 1}\nb: {image: {repository: db, tag: 16}}", false)
	checkRewrite(t, "registry: [[r.io|m.io]]\na: {image: [[app|k8s/app]], tag: '[[1|1@<b>]]'}", true)
	const partly = "registry: r.io\na: {image: app, tag: 1}\nb: {image: absent, tag: 1}"
	if result, err := newMirror(t, true).File([]byte(partly), false); err == nil || len(result.Missing) != 1 {
		t.Errorf("got %v, %v", result.Missing, err)
	}
}

func TestReferencesChangeInTemplatesAndUnderAnyName(t *testing.T) {
	checkRewrite(t, `data:
  worker: [[r.io/app:1|m.io/k8s/app:1]]
  dbImage: [[r.io/db|m.io/k8s/db]]
  dbImageTag: "16"
  pod: "{{ if .On }}\n- image: \"[[nginx:latest|m.io/k8s/library/nginx:latest]]\"\n{{ end }}"
params: [{name: image, value: r.io/app}]
`, false)
}

// checkRewrite rewrites a marked text, and then the result.
func checkRewrite(t *testing.T, marked string, pin bool) {
	t.Helper()
	before, after := sides(marked)
	for _, text := range []string{before, after} {
		result, err := newMirror(t, true).File([]byte(text), pin)
		if err != nil || string(result.Content) != after {
			t.Errorf("%s became %s, %v", text, result.Content, err)
		}
	}
}

func TestAnAnchorNeverCarriesAChangeToTheWrongPlace(t *testing.T) {
	for text, want := range map[string]string{
		"a: {image: {registry: &r r.io, repository: db, tag: 16}}\n" +
			"b: {image: {registry: *r, repository: x, tag: 1}}": "" +
			"line 2: this image would become m.io/x:1",
		"version: &v 16\nimage: {repository: r.io/db, tag: *v}": "" +
			"line 1: this tag has to change",
	} {
		if _, err := newMirror(t, true).File([]byte(text), true); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestSeveralFilesMakeOneStream(t *testing.T) {
	for want, files := range map[string][][]byte{
		"a: 1\n---\n{}\n": {[]byte("a: 1"), []byte("\xff\xfe{\x00}\x00")},
		"{}\n[]\n":        {[]byte("\ufeff{}\n"), []byte("[]")},
	} {
		if got := string(Join(files)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzASecondRunChangesNothing(f *testing.F) {
	before, _ := sides(sample)
	f.Add(before, true)
	f.Add(`{"image": {"repository": "r.io/db", "tag": 16}, "a": "{\"image\": \"r.io/app:1\"}"}`, true)
	f.Add("services:\n  a:\n    image: >-\n      nginx\n    command: run --image r.io/db:15\n", false)
	m := newMirror(f, true)
	f.Fuzz(func(t *testing.T, text string, pin bool) { checkStable(t, m, text, pin) })
}
