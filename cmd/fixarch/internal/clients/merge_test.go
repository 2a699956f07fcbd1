package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestMergingIntoContainerdsConfig(t *testing.T) {
	const cri = `plugins."io.containerd.grpc.v1.cri"`
	for name, c := range map[string]struct{ existing, plugin, kept, said string }{
		"Debian's": {"version = 2\n[plugins]\n  [" + cri + "]\n    [" + cri + ".cni]\n      bin_dir = 'x' # ours", plugin2, "# ours", ""},
		"a dump": {
			"version = 3\n[plugins.'io.containerd.cri.v1.images'.pinned_images]\n  sandbox = 'old' \n" +
				"[plugins.'io.containerd.cri.v1.images'.registry]\n  config_path = '' # empty\n[timeouts] # ours\n",
			plugin3, "# ours", `sandbox was "old"`,
		},
		"Docker's":    {"# ours\ndisabled_plugins = ['cri']\n", "cri", "# ours", "disabled_plugins has CRI"},
		"empty":       {"", "cri", "", ""},
		"dotted keys": {"version = 2\n[" + cri + "]\nregistry.config_path = '/x'\nother = 'ours'\n", plugin2, "ours", "without its comments"},
	} {
		merged, notes, err := mergeContainerd([]byte(c.existing), "m.example/pause:3")
		file := table{}
		if err != nil || toml.Unmarshal(merged, &file) != nil {
			t.Fatalf("%s: %v\n%s", name, err, merged)
		}
		plugin := tableAt(file, "plugins", c.plugin)
		hasPause := plugin["sandbox_image"] == "m.example/pause:3" || tableAt(plugin, "pinned_images")["sandbox"] == "m.example/pause:3"
		if !hasPause || tableAt(plugin, "registry")["config_path"] != certsFolder ||
			!strings.Contains(string(merged), c.kept) || !strings.Contains(fmt.Sprint(notes), c.said) {
			t.Errorf("%s: %v\n%s", name, notes, merged)
		}
		if again, _, _ := mergeContainerd(merged, "m.example/pause:3"); string(again) != string(merged) {
			t.Errorf("%s, a second time:\n%s", name, again)
		}
	}
	for existing, want := range map[string]string{
		"version": "not TOML",
		"version = 2\n[" + cri + ".registry.mirrors.'docker.io']\nendpoint = ['x']":  "registry.mirrors",
		"version = 2\n[" + cri + ".registry.configs.'m.example'.tls]\nca_file = 'x'": "tls",
	} {
		if _, _, err := mergeContainerd([]byte(existing), ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", existing, err)
		}
	}
}
