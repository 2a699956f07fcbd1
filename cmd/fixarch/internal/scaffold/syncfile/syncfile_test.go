package syncfile_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/syncfile"
	"github.com/fixarch/fixarch/pipeline/config"
)

var upstreamTags = strings.Fields("1.2.0 1.2.5 1.3.0-alpine 1.3.0-1 2.0.0 edge edge-old old-stable")

// translate gives the images.yaml and the notes, and the names that the file would publish.
func translate(text, mirror string, keepHost bool) (output, names string, err error) {
	options := syncfile.Options{
		KeepHost:  keepHost,
		LookupEnv: func(name string) (string, bool) { return "m.io", name == "TARGET" },
		ReadDir: func(string) ([]fs.DirEntry, error) {
			return fstest.MapFS{"ca.crt": {}, "me.cert": {}, "me.key": {}}.ReadDir(".")
		},
	}
	options.Mirror, _ = config.ParseMirror(mirror)
	translation, err := syncfile.Read([]byte(text), options)
	if err != nil {
		return "", "", err
	}
	result, err := scaffold.FromSync(scaffold.Request{File: "images.yaml"}, translation)
	if err != nil {
		return "", "", err
	}
	cfg, _ := config.Read(bytes.NewReader(result.Content), "images.yaml", nil)
	selected := map[*config.Image][]string{}
	for i, image := range cfg.Images {
		if image.Tags.IsSelector() {
			selected[&cfg.Images[i]] = image.Tags.Select(upstreamTags)
		}
	}
	targets, err := cfg.Targets(selected)
	for _, target := range targets {
		names += " " + cfg.Mirror.At(target.Names[0]).String()
	}
	output = fmt.Sprint(string(result.Content), translation.Notes, translation.Certificates)
	return strings.Join(strings.Fields(output), " "), strings.TrimSpace(names), err
}

func image(source, target string) string {
	return fmt.Sprintf("- {type: image, source: '%s', target: '%s'}\n", source, target)
}

func TestTheMirrorAndTheNames(t *testing.T) {
	two := "sync:\n" + image("busybox", "m.io/hub/library/busybox") + image("r.io/a:1", "m.io/hub/b:2")
	const skopeo = "r.io:\n  images:\n    team/a: [1.10]\ndocker.io: {images: {busybox: [latest]}}"
	for _, c := range []struct {
		text, mirror string
		keepHost     bool
		names, has   string
	}{
		{two, "", false, "m.io/hub/library/busybox:latest m.io/hub/b:2", "mirror: m.io/hub #"},
		{two, "n.io", false, "n.io/hub/library/busybox:latest n.io/hub/b:2", ""},
		{two, "n.io/hub", false, "n.io/hub/library/busybox:latest n.io/hub/b:2", ""},
		{two + image("r.io/c:1", "n.io/c:1"), "n.io", false, "n.io/c:1", "{2 this entry is left out"},
		{"sync:\n" + image("r.io/a:1", `{{env "TARGET"}}/x/{{.Sync.Source}}`), "", false, "m.io/x/r.io/a:1",
			"keep-host: true"},
		{"sync: {type: registry, source: r.io, target: m.io, repos: {allow: [a, b, 'c.*'], deny: b}, tags: {allow: " +
			"edge}}",
			"", false, "", "source: 'r.io/*' repositories: {match: ['a', 'b', 'c.*'], exclude: ['b']}"},
		{skopeo, "m.io/x", false, "m.io/x/a:1.10 m.io/x/busybox:latest", "attachments: false"},
		{"Warning: v1 is old\n" + skopeo, "m.io/x", false, "m.io/x/a:1.10 m.io/x/busybox:latest", "names no registry"},
		{skopeo, "m.io", true, "m.io/r.io/team/a:1.10 m.io/docker.io/library/busybox:latest", "keep-host: true"},
	} {
		output, names, err := translate(c.text, c.mirror, c.keepHost)
		if err != nil || names != c.names || !strings.Contains(output, c.has) {
			t.Errorf("%+v\ngot %s, %v\n%s", c, names, err, output)
		}
	}
}

func TestFiltersChooseTheSameTags(t *testing.T) {
	const regsync = "sync:\n- type: repository\n  source: r.io/a\n  target: m.io/a\n  "
	for text, want := range map[string]string{
		regsync + `tags: {allow: ['1\.2.*', edge], deny: '.*5'}`:       "edge 1.2.0",
		regsync + "tags: {allow: 'edge|stable'}":                       "edge edge-old old-stable",
		regsync + "tags: {semverRange: ['<=1.2', '>=2']}":              "1.2.0 2.0.0",
		regsync + "tags: {semverRange: '^1.2.1'}":                      "1.2.5 1.3.0-alpine 1.3.0-1",
		regsync + "tagSets: [{allow: edge}, {allow: [edge, '2.0.0']}]": "edge 2.0.0",
		"r.io: {images-by-tag-regex: {a: old}}":                        "edge-old old-stable",
		"r.io: {images-by-tag-regex: {a: '^(edge|2.*)$'}}":             "edge 2.0.0",
		"r.io: {images-by-semver: {a: '>= 1.2.1'}}":                    "1.2.5 2.0.0",
		"r.io:\n  images:\n    a:\n  images-by-semver: {a: '>= 1.2.1'}": "" +
			"edge edge-old old-stable 1.2.0 1.2.5 1.3.0-alpine 1.3.0-1 2.0.0",
	} {
		_, names, err := translate(text, "m.io", false)
		if err != nil || strings.ReplaceAll(names, "m.io/a:", "") != want {
			t.Errorf("%s\ngot %s, %v", text, names, err)
		}
	}
}

func TestSettingsAreTranslatedOrListedAndSecretsAreNot(t *testing.T) {
	for text, parts := range map[string][]string{
		`creds:
- {registry: m.io, user: me, pass: hunter2, tls: disabled, reqConcurrent: 4, blobChunk: 1048576}
- {registry: r.io, regcert: '{{ file "/ca.pem" }}', mirrors: [c.io], clientKey: hunter2}
- {registry: c.io, pathPrefix: r, tls: insecure,
   regcert: "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"}
defaults: {interval: 60m, referrers: true}
sync:
- {type: image, source: r.io/a:1, target: m.io/a:1, platforms: [linux/arm64], backup: old}`: {
			"- host: m.io plain-http: true concurrency: 4", "- host: r.io ca: /ca.pem pull-from: [c.io/r, r.io]",
			"chunk-size: 1048576", "ca: c.io-ca.pem", "c.io-ca.pem:-----BEGIN", "platforms: [linux/arm64, if-present]", `{2 "pass" has no counterpart`,
			"{3 a private key is never copied", "{4 `tls: insecure`", `{6 "interval"`, `{8 "backup"`,
		},
		"r.io:\n  images: {a: [1]}\n  credentials: {username: me, password: hunter2}\n  tls-verify: false\n" +
			"  cert-dir: /c": {
			"ca: /c/ca.crt client-cert: /c/me.cert client-key: /c/me.key", `{3 "credentials"`, "{4 `tls-verify: false`",
		},
	} {
		output, _, err := translate(text, "m.io", false)
		for _, part := range parts {
			if err != nil || !strings.Contains(output, part) || strings.Contains(output, "hunter2") {
				t.Errorf("%q is missing, or the password is there (%v):\n%s", part, err, output)
			}
		}
	}
}

func TestMistakesHaveTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Pod":                "neither a regsync file",
		"r.io: {images: {a: [1]}}": "--mirror",
		"sync:\n" + image("r.io/a:1", "m.io/a:1") + image("r.io/a:1", "n.io/a:1"): "" +
			"line 3: the targets are on several",
		"sync:\n" + image("r.io/a:1", `{{env "UNSET"}}/a:1`): "" +
			"line 2: the variable UNSET",
		"sync:\n" + image("r.io/A:1", "m.io/a:1"):                 `line 2: "r.io/A:1" is not`,
		"sync:\n- source: r.io/a\n  target: m.io/a\n  type: repo": "line 4: type must be",
		"sync:\n- {source: r.io/a, target: m.io/a, type: repository,\n  tags: {allow: '*'}}": "" +
			"line 3: \"*\" is not a regular",
		"sync:\n- {source: r.io/a, target: m.io/a, type: repository,\n  tags: [latest, old]}": "" +
			"line 3: tags must be made of",
	} {
		if _, _, err := translate(text, "", false); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v, want %s", text, err, want)
		}
	}
}

func TestADamagedFileNeverPanics(t *testing.T) {
	lines := strings.Split(`creds:
- registry: r.io
  mirrors: [c.io]
sync:
- type: registry
  source: r.io
  target: m.io
  repos:
    allow: [a]
  tagSets:
  - semverRange: ['^1']
r.io:
  images:
    a: [1]
  cert-dir: /c`, "\n")
	var translated int
	for i, line := range lines {
		key, _, _ := strings.Cut(line, ":")
		for _, value := range []string{"", "~", "''", "[]", "{}", "[[a]]", "{a: b}", "[~]", "a"} {
			damaged := slices.Concat(lines[:i], []string{key + ": " + value}, lines[i+1:])
			for _, part := range [][]string{damaged[:11], damaged[11:]} {
				if _, _, err := translate(strings.Join(part, "\n"), "m.io", false); err == nil {
					translated++
				}
			}
		}
	}
	if translated == 0 {
		t.Error("no file got past the parser")
	}
}

func TestAPatternKeepsItsMeaningWhenItIsAnchored(t *testing.T) {
	const (
		regsync  = "sync: {type: repository, source: r.io/a, target: m.io/a, tags: {allow: '%s'}}"
		skopeo   = "r.io: {images-by-tag-regex: {a: '%s'}}"
		registry = "sync: {type: registry, source: r.io, target: m.io, repos: {allow: [a, b], deny: '%s'}, " +
			"tags: {allow: edge}}"
	)
	for _, c := range []struct{ file, pattern, want string }{
		{regsync, `\Q1.2.0`, "1.2.0"},
		{regsync, `edge(\$)?|x\$`, "edge edge-old"},
		{regsync, `edge\$`, ""},
		{skopeo, `\Q1.2`, "1.2.0 1.2.5"},
		{skopeo, `\Q(\E|stable`, "old-stable"},
		{skopeo, `[](]|-stab`, "old-stable"},
		{skopeo, `^?stable`, "old-stable"},
		{skopeo, `edge\$`, ""},
		{registry, `\Qb`, "edge"},
		{registry, `b|\$`, "edge"},
	} {
		text := fmt.Sprintf(c.file, c.pattern)
		_, names, err := translate(text, "m.io", false)
		if err != nil || strings.ReplaceAll(names, "m.io/a:", "") != c.want {
			t.Errorf("%s\ngot %s, %v", text, names, err)
		}
	}
}

func TestANoteThatManyLinesShareIsToldOnce(t *testing.T) {
	file := "sync:\n- {type: image, source: r.io/a:1, target: m.io/a:1}\n" +
		strings.Repeat("- {type: image, source: r.io/a:1, target: n.io/a:1}\n", 100)
	output, _, err := translate(file, "m.io", false)
	if err != nil || strings.Count(output, "goes to n.io") != 1 || !strings.Contains(output, "99 other lines: 4, 5,") {
		t.Errorf("got %v, and %s", err, output)
	}
}
