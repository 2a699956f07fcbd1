package cli

import (
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

func pemOf(kind string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(kind)}))
}

func contentOf(name string) string { return string(fixture.Must(os.ReadFile(name))) }

func TestConfigurePutsTheCertificatesIntoTheTree(t *testing.T) {
	both := pemOf("CERTIFICATE") + pemOf("PRIVATE KEY")
	inFolderWith(t, map[string]string{"both.pem": both, defaultConfig: "mirror: m.example:5000/k8s\nimages: r.io/pause:3.10\n" +
		"registries: {host: 'm.example:5000', ca: both.pem, client-cert: both.pem, client-key: both.pem}"})
	here := fixture.Must(os.Getwd())
	for client, c := range map[string]struct{ folder, settings, named string }{
		"containerd": {"etc/containerd/certs.d/m.example:5000", "etc/containerd/certs.d/r.io/hosts.toml", "/etc/containerd/certs.d/m.example:5000/ca.crt"},
		"kind":       {"certs.d/m.example:5000", "certs.d/m.example:5000/hosts.toml", "/etc/containerd/certs.d/m.example:5000/ca.crt"},
		"k3s":        {"etc/rancher/k3s/mirror", "etc/rancher/k3s/registries.yaml", "/etc/rancher/k3s/mirror/ca.crt"},
		"cri-o":      {"etc/containers/certs.d/m.example:5000", "etc/containers/registries.conf.d/50-fixarch.conf", ""},
	} {
		_, log := streams(t, exitDone, "configure "+client+" --to "+client)
		folder, settings := client+"/"+c.folder, contentOf(client+"/"+c.settings)
		key := fixture.Must(os.Stat(folder + "/client.key"))
		if contentOf(folder+"/ca.crt") != pemOf("CERTIFICATE") || key.Mode().Perm() != 0o600 || !strings.Contains(log, "private key") {
			t.Errorf("%s: the key has the mode %v, and the CA is\n%s%s", client, key.Mode(), contentOf(folder+"/ca.crt"), log)
		}
		if strings.Contains(settings, here) || !strings.Contains(settings, c.named) {
			t.Errorf("%s:\n%s", client, settings)
		}
		if out, log := streams(t, exitDone, "configure "+client); strings.Contains(out, "BEGIN") || !strings.Contains(log, c.folder+"/ca.crt") {
			t.Errorf("%s printed:\n%s%s", client, out, log)
		}
	}
	fixture.WriteFiles("node", fixture.Data("etc/containerd/config.toml", []byte("not TOML")))
	streams(t, exitUsage, "configure containerd --to node --replace")
	if files := fixture.Must(os.ReadDir("node/etc/containerd")); len(files) != 1 || contentOf("node/etc/containerd/config.toml") != "not TOML" {
		t.Errorf("a refusal left %v", files)
	}
}

func TestInitFromAnArchiveOfAMirrorWithNoLock(t *testing.T) {
	threeImages(t)
	streams(t, exitDone, "publish --lock other.lock")
	streams(t, exitDone, "export --to mirror.tar")
	const command = "init --from-archive mirror.tar --config site/images.yaml "
	for flags, want := range map[string]string{
		"": "--mirror", "--mirror m.example --kubernetes v1.34.3": "does not go with", "--add": "leave --add out",
		"--mirror oci:m --ca ca.crt": "write it out", "--mirror ${SITE} --plain-http": "write it out",
		"--mirror m.example --ca ca.crt --plain-http": "choose one", "--mirror m.example --drop-missing": "goes with --add",
	} {
		if _, log := streams(t, exitUsage, command+flags); !strings.Contains(log, want) {
			t.Errorf("%s: %s", flags, log)
		}
	}
	if out, _ := streams(t, exitDone, command+"--mirror oci:site/mirror"); !strings.Contains(out, "unsigned") {
		t.Error(out)
	}
	streams(t, exitDone, "import mirror.tar --config site/images.yaml")
	if out, _ := streams(t, exitDone, "verify --config site/images.yaml"); strings.Contains(out, "lock") {
		t.Error(out)
	}
	for line, want := range map[string]string{
		"init --add --kubernetes v1.34.3 --config site/images.yaml": "--add --from-archive",
		"plan --config site/images.yaml":                            "archives fill this mirror",
		"init --add --from-archive mirror.tar":                      "imported: true",
	} {
		if _, log := streams(t, exitUsage, line); !strings.Contains(log, want) {
			t.Errorf("%s: %s", line, log)
		}
	}
	streams(t, exitDone, "init --from-archive mirror.tar --config plain.yaml --mirror m.example:5000/k8s --plain-http")
	if text := contentOf("plain.yaml"); !strings.Contains(text, "host: m.example:5000\n    plain-http: true") {
		t.Error(text)
	}
}
