package scaffold

import (
	"bytes"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

func request(items ...string) Request {
	r := Request{File: "images.yaml", Mirror: config.Mirror{Host: "m.example"}}
	for _, item := range items {
		if release, err := kubernetes.Parse(item); err == nil {
			r.Releases = append(r.Releases, release)
		} else {
			ref, _ := config.ParseReference(item)
			r.Images = append(r.Images, ref)
		}
	}
	return r
}

// sources maps each name in a file to its source.
func sources(t *testing.T, result Result, err error) map[string]string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Read(bytes.NewReader(result.Content), "images.yaml", nil)
	if err != nil {
		t.Fatal(err, string(result.Content))
	}
	targets, _ := cfg.Targets(nil)
	names := map[string]string{}
	for _, target := range targets {
		for _, name := range target.Names {
			names[name] = target.Source.String()
		}
	}
	return names
}

func TestEveryKubeadmFindsItsNames(t *testing.T) {
	r := request("v1.20.15", "v1.21.0", "v1.21.14", "v1.24.8", "v1.24.9", "v1.36.3")
	for _, r.Upstream = range []config.Mirror{{}, {Host: "up.example", Prefix: "k8s"}, {Layout: "upstream"}} {
		result, err := New(r)
		names := sources(t, result, err)
		for _, release := range r.Releases {
			wanted := append(release.Images(false), "coredns:1.8.0", "coredns/coredns:v1.7.0")
			for _, name := range append(release.Images(true), wanted...) {
				if names[name] == "" || strings.Contains(names[name], "k8s.") != (r.Upstream == config.Mirror{}) {
					t.Errorf("upstream %q: %s comes from %q", r.Upstream, name, names[name])
				}
			}
		}
	}
}

func TestListsGetRecipesAndNamesThatDoNotCollide(t *testing.T) {
	pin := "@sha256:" + strings.Repeat("a", 64)
	result, err := New(request(
		"quay.io/coreos/etcd:v3.4.14", "quay.io/coreos/etcd:v3.5.21", "registry.k8s.io/etcd:3.5.21-0",
		"quay.io/coreos/etcd:v3.4.13-arm64", "docker.io/calico/node:v3", "quay.io/calico/node:v3",
		"nginx:1", "nginx:1"+pin,
	))
	names := sources(t, result, err)
	for name, want := range map[string]string{
		"etcd:3.4.14-0": "quay.io/coreos/etcd:v3.4.14", "etcd:3.5.21-0": "registry.k8s.io/etcd:3.5.21-0",
		"quay.io/calico/node:v3":                 "quay.io/calico/node:v3",
		"library/nginx:pinned-sha256-" + pin[8:]: "docker.io/library/nginx" + pin,
	} {
		if names[name] != want {
			t.Errorf("%s comes from %q, want %s", name, names[name], want)
		}
	}
	for part, times := range map[string]int{"recipe: etcd": 4, "platform-tags:": 1, "platforms: [linux/arm64]": 1} {
		if strings.Count(string(result.Content), part) != times {
			t.Errorf("%q is not there %d times:\n%s", part, times, result.Content)
		}
	}
}

func TestBothTheTagAndTheDigestOfAPinAreListed(t *testing.T) {
	pin := "@sha256:" + strings.Repeat("a", 64)
	result, err := New(request("r.io/app:1" + pin))
	names := sources(t, result, err)
	if names["app:1"] != "r.io/app:1"+pin || names["app:pinned-sha256-"+pin[8:]] != "r.io/app"+pin {
		t.Errorf("got %v", names)
	}
	if again, err := Extend(result.Content, request("r.io/app:1"+pin), nil); err != nil || again.Added != 0 {
		t.Errorf("a second time: %v\n%s", err, again.Content)
	}
}

func TestExtendKeepsWhatIsThere(t *testing.T) {
	const block = "mirror: m.example # where\nimages:\n  # first\n  - source: registry.k8s.io/pause\n    tags:\n" +
		"    - 3.10\n\n# last\nflatten: false\n"
	for _, existing := range []string{
		block, "\ufeff" + strings.ReplaceAll(block, "\n", "\r\n"),
		"mirror: m.example # where\n# first\n# last\nimages:\n- registry.k8s.io/pause:3.10",
		"mirror: m.example # where\n# first\nimages: [registry.k8s.io/pause:3.10] # last\n",
		"# first\n# last\nimages: registry.k8s.io/pause:3.10\nmirror: m.example # where\n",
	} {
		result, err := Extend([]byte(existing), request("v1.33.0"), nil)
		content := string(result.Content)
		names := sources(t, result, err)
		if result.Added != 6 || names["etcd:3.5.21-0"] == "" ||
			strings.Count(content, "# where")+strings.Count(content, "# first")+strings.Count(content, "# last") != 3 {
			t.Errorf("%q became:\n%s", existing, content)
		}
		if strings.Contains(existing, "\r") && strings.Count(content, "\r\n") != strings.Count(content, "\n") {
			t.Errorf("mixed line endings: %q", content)
		}
		again, err := Extend(result.Content, request("v1.33.0", "m.example/coredns:v1.12.0", "m.example/pause:3.10"), nil)
		if err != nil || string(again.Content) != content {
			t.Errorf("a second time: %v\n%s", err, again.Content)
		}
	}
}
