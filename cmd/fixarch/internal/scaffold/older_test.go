package scaffold

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/config"
)

func someVariables(name string) (string, bool) { return "set", name == "SET" }

// extended adds to a file, and gives its text, its images and the notes.
func extended(t *testing.T, existing string, r Request) (string, []config.Image, string) {
	t.Helper()
	result, err := Extend([]byte(existing), r, someVariables)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Read(bytes.NewReader(result.Content), "images.yaml", someVariables)
	if err != nil {
		t.Fatal(err)
	}
	return string(result.Content), cfg.Images, strings.Join(result.Notes, "\n")
}

func TestANewTagGetsTheSettingsOfTheOlderOne(t *testing.T) {
	const existing = `mirror: m.example
images:
- source: r.io/other:1
  patch: &repair
    base: debian:12-slim
    files: {/manager: go, /stray: remove, "/opt/a b": {file: "./helper-{tag}-{arch}"}}
- source: r.io/app
  tags: [v1.3, v1.4]
  platforms: [linux/arm64, others]
  patch: *repair
  env: {A: "it's ${SET}", B: 1.10, C: "$${TEXT}"}
  run: [/app, --version]
  verify: vendor.pub
  overwrite: false
- r.io/last:1
`
	content, images, notes := extended(t, existing, request("r.io/app:v1.5.1"))
	want, got := images[1], images[3]
	want.Source, want.Tags, want.Line = got.Source, got.Tags, got.Line
	if !reflect.DeepEqual(got, want) || strings.Count(content, "${SET}") != 2 {
		t.Errorf("the new entry differs:\n%s", content)
	}
	if !strings.Contains(notes, "r.io/app:v1.5.1 gets the ") || !strings.Contains(notes, "`patch`") ||
		!strings.Contains(notes, "line 7") {
		t.Error(notes)
	}
}

func TestWhatMayFitOnlyTheOlderTagIsMentioned(t *testing.T) {
	sum := strings.Repeat("a", 64)
	for _, rest := range []string{
		"1.4, patch: {files: {/a: {url: 'https://a.example/{tag}', sha256: " + sum + "}}}}",
		"1.4, patch: {files: {/a: {file: ./a}}}}",
		"1.4, patch: {files: {/a: {image: 'r.io/app-arm64:v1.4'}}}}",
		"1.4, patch: {files: {/a: {go: {source: 'https://a.example/a#main'}}}}}",
		"1.4, patch: {base: 'debian@sha256:" + sum + "'}}",
		"1.4-alpine, patch: {base: 'alpine:3'}}",
		"1.3, patch: {files: {/a: go}}}\n- r.io/app:1.4",
		"1.4, platform-tags: {linux/arm64: nightly}}",
		"1.4, recipe: {context: ./app}}",
		"1.4, strategy: copy}",
		"1.4, names: other}",
		"1.4, allow: [{code: missing-platform, reason: none}]}",
	} {
		existing := "mirror: m.example\nimages:\n- {source: r.io/app:" + rest + "\n"
		content, _, notes := extended(t, existing, request("r.io/app:1.5"))
		key, _, _ := strings.Cut(strings.Fields(rest)[1], ":")
		if !strings.HasSuffix(content, "- source: r.io/app:1.5\n") ||
			!strings.Contains(notes, "does not get the `"+key+"` of r.io/app:") {
			t.Errorf("%s\n%s", content, notes)
		}
	}
}

func TestANewReleaseHasNothingToSayOfWhatInitWrote(t *testing.T) {
	first, _ := New(request("v1.33.0", "quay.io/coreos/etcd:v3.4.14"))
	if _, _, notes := extended(t, string(first.Content), request("v1.34.0", "quay.io/coreos/etcd:v3.4.15")); notes != "" {
		t.Error(notes)
	}
}
