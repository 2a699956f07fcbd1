package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fixarch/fixarch/platforms"
)

func read(text string) (*Config, error) {
	return Read(strings.NewReader(text), filepath.Join("/etc", "images.yaml"), func(name string) (string, bool) {
		value, set := map[string]string{"HOST": "up.example", "ODD": "a: [b", "EMPTY": ""}[name]
		return value, set
	})
}

const clean = `mirror: m.example/k8s
platforms: [linux/amd64, linux/arm64]
images:
  - source: up.example/pause
    tags: [3.10, 1.0]
`

func TestWaysOfSavingAndTypingGiveOneResult(t *testing.T) {
	want, err := read(clean)
	if err != nil || fmt.Sprint(want.Images[0].Tags.List) != "[3.10 1.0]" {
		t.Fatal(want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"CRLF": replace("\n", "\r\n"), "a byte-order mark": "\ufeff" + clean, "UTF-16": utf16,
		"no last newline":  strings.TrimSpace(clean),
		"document marks":   "---\n" + clean + "...\n---\n",
		"empty sections":   clean + "signing:\nregistries: []\nbuilder: {}\n",
		"trailing slashes": replace("k8s", "k8s/", "pause", "pause/"), "trailing blanks": replace("\n", " \t\n"),
		"a code fence": "```yaml\n" + clean + "```\n", "no-break spaces": replace("  ", "\u00a0\u00a0"),
		"a Latin-1 comment":    "# caf\xe9\n" + clean,
		"schemes":              replace("m.example", "https://M.example", "up.example", "docker://up.example"),
		"aliases of platforms": replace("[linux/amd64, linux/arm64]", "x86_64,aarch64"),
		"quotes":               replace("3.10", `"3.10"`),
		"variables":            replace("up.example", "${HOST}", "m.example", "${EMPTY:-m.example}"),
		"JSON": `{"mirror": "m.example/k8s", "platforms": ["amd64", "arm64"], "images": {"source": ` +
			`"up.example/pause", "tags": [3.10, 1.0]}}`,
	} {
		got, err := read(text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got.Images[0].Line = want.Images[0].Line
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestValuesStayAsTyped(t *testing.T) {
	cfg, err := read("mirror: oci:out\nsigning: {key: keys/a.key}\nimages:\n- source: a/b:1\n  env:\n    Mixed: " +
		"0755\n    NO: no\n    ODD: ${ODD}\n    RAW: $${HOST}\n")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(cfg.Images[0].Env.For(platforms.Platform{}), cfg.Mirror, " ", cfg.Signing.PublicKeyRef())
	if got != "map[Mixed:0755 NO:no ODD:a: [b RAW:${HOST}] oci:/etc/out /etc/keys/a.pub" {
		t.Error(got)
	}
}

func TestMistakesAreReportedTogetherWithTheirLines(t *testing.T) {
	bomb := "images:\n- &a {source: a/b:1, names: &n [" + strings.Repeat("a,",
		2000) + "a]}\n" + strings.Repeat("- *a\n", 2000)
	for text, wants := range map[string][]string{
		"":                                    {"the file is empty"},
		"images: a/b:1\nmiror: x":             {`:2: unknown key "miror"`, `key is "mirror"`},
		clean + "mirror: again.example":       {":6: ", "repeated"},
		clean + "\tnames: a":                  {":6: this line is indented with a tab"},
		clean + "version: 2":                  {"needs a newer fixarch"},
		clean + "---\nimages: a/b:1":          {"a second YAML document"},
		clean + "  - other.example/pause:1.0": {":6: ", "and so would up.example/pause:1.0 on line 4"},
		clean + "    strategy: relable\n  - a/b\n  - ${UNSET}/a:1": {
			":6: ", "relabel", ":7: docker.io/a/b has no tag", ":8: the variable UNSET",
		},
		clean + "    recipe: {name: pause, args: {A: b}}": {"args does not apply"},
		clean + "    allow: {code: wrong-binary}":         {`needs "reason"`},
		"mirror: user:secret@m.example\nimages: a/b:1":    {"holds credentials"},
		"mirror: m.example\n" + bomb:                      {"aliases expand to more than the limit"},
		strings.Repeat("#", maxFileBytes+1):               {"over the limit"},
	} {
		_, err := read(text)
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%.200q: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]string{
		"images: {source: r.io/coredns/coredns:v1.8.0, recipe: coredns}": "" +
			"coredns/coredns:v1.8.0 coredns:v1.8.0 coredns/coredns:1.8.0 coredns:1.8.0",
		"images: {source: r.io/coredns:1.7.0, recipe: coredns}": "" +
			"coredns:1.7.0 coredns/coredns:1.7.0 coredns/coredns:v1.7.0 coredns:v1.7.0",
		"flatten: true\nimages: {source: r.io/coredns/coredns:v1.9.3, recipe: coredns}": "coredns:v1.9.3",
		"images: [{source: r.io/coredns/coredns:v1.9.3, recipe: coredns}, o.io/coredns:v1.9.3]": "" +
			"coredns/coredns:v1.9.3 | coredns:v1.9.3",
		"images: {source: r.io/coreos/etcd:v3.5.21, names: 'etcd:{version}-0'}": "etcd:3.5.21-0",
		"images: [nginx:1, nginx:1]": "library/nginx:1",
	} {
		cfg, err := read("mirror: m.example\n" + text)
		if err != nil {
			t.Fatal(err)
		}
		targets, _ := cfg.Targets(nil)
		var got []string
		for _, target := range targets {
			got = append(got, strings.Join(target.Names, " "))
		}
		if strings.Join(got, " | ") != want {
			t.Errorf("%s: got %q, want %s", text, got, want)
		}
	}
}

func TestSelect(t *testing.T) {
	tags := strings.Fields("latest 3.5.21-1 3.5.21-0 3.5.9-0 v3.6.0-rc.1 v3.6.0 v3.6.0-arm64 20240101 " +
		"sha256-" + strings.Repeat("a", 64) + ".sig")
	for want, selector := range map[string]Tags{
		"3.5.9-0 3.5.21-0 3.5.21-1": {Semver: "~3.5"},
		"3.5.21-1 v3.6.0":           {Latest: 2},
		"v3.6.0-rc.1 v3.6.0":        {Match: []string{"v.*"}, Exclude: []string{".*-arm64"}},
		"":                          {Match: []string{"sha.*", "3"}},
	} {
		if got := strings.Join(selector.Select(tags), " "); got != want {
			t.Errorf("%+v: got %q, want %q", selector, got, want)
		}
	}
}

func TestNullsAndSpacesInValuesStayAsTyped(t *testing.T) {
	const images = "mirror: m.example\nimages:\n- source: a/b:1\n  env: {A: null, B: ~, C: , D: \"1,\u00a02\u200b\"}\n"
	for _, text := range []string{images, "```yaml\n" + strings.ReplaceAll(images, "  ", "\u00a0\u00a0") + "```"} {
		cfg, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(cfg.Images[0].Env.For(platforms.Platform{})); got != "map[A:null B:~ C: D:1,\u00a02\u200b]" {
			t.Errorf("got %q", got)
		}
	}
}

func TestAMistakeIsNotBlamedOnSomethingElse(t *testing.T) {
	for text, want := range map[string]string{
		clean + "    env:\n      A: |\n        a\n        \tb\n    names: a: b": ":10: it looks like YAML",
		clean + "    env: {<<: text}":                                           ":6: env must be a map",
		clean + "    allow: [run-failed]":                                       "its keys are code, path, reason",
		clean + "    <<: {names: a, names: b}":                                  `:6: "names" is repeated`,
		"mirror: m.example\nimages: &a [*a]":                                    `:2: images needs "source"`,
	} {
		if _, err := read(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
