package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// across is the user behind the gap, with an empty folder and the archives that were carried there.
func (w *world) across(archives ...string) *world {
	site := *w
	site.dir = w.path("site")
	site.mirror = w.newRegistry("")
	Check(os.Mkdir(site.dir, 0o700))
	Check(os.Mkdir(site.path("run"), 0o700))
	w.carry(&site, archives...)
	return &site
}

func (w *world) carry(site *world, files ...string) {
	for _, file := range files {
		site.write(file, w.read(file))
	}
}

// behindTLS puts the world's mirror behind a certificate from the new CA ca.crt.
func (w *world) behindTLS() (host string) {
	w.certify("server", w.certify("ca", nil))
	front := httptest.NewUnstartedServer(w.mirror.Registry)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{Must(tls.LoadX509KeyPair(w.path("server.crt"), w.path("server.key")))}}
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	w.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

var fingerprint = regexp.MustCompile(`fingerprint\s+(sha256:[0-9a-f]{64})`)

// pullUnderPolicy pulls as CRI-O would, with the files that `configure cri-o --to node` wrote.
func (w *world) pullUnderPolicy(name string, flags ...string) result {
	args := []string{
		"--policy", "node/etc/containers/policy.json", "--registries.d", "node/etc/containers/registries.d",
		"--registries-conf", "node/etc/containers/registries.conf.d/50-fixarch.conf", "copy",
	}
	return w.try(w.need(rig.Program("skopeo")), append(append(args, flags...), "docker://"+name, "dir:pulled")...)
}

func TestASiteWorksFromAnArchiveAlone(t *testing.T) {
	for _, outside := range []string{"registry", "folder"} {
		t.Run(outside, func(t *testing.T) {
			w := newWorld(t)
			names := w.kubeadmImages("--kubernetes-version", kubeadmVersion)
			for _, name := range names {
				w.up.Push(strings.TrimPrefix(name, "registry.k8s.io/"), mislabelled(name))
			}
			first := map[string]string{"registry": w.mirror.Host + "/out", "folder": "oci:mirror"}[outside]
			WriteFiles(w.dir, sharedKey()...)
			w.run(0, "init", "--kubernetes", kubeadmVersion, "--mirror", first, "--key", "cosign.key")
			w.write("images.yaml", w.read("images.yaml")+"registries: {host: registry.k8s.io, pull-from: '${UP}'}\n")
			w.run(0, "publish")
			exported := w.run(0, "export", "--to", "mirror.tar")
			w.lacks(w.read("mirror.tar"), "pull-from", "PRIVATE KEY", w.dir)
			w.up.Close()
			w.mirror.Close()

			site := w.across("mirror.tar")
			host := site.behindTLS()
			mirror := host + "/k8s"
			written := site.run(0, "init", "--from-archive", "mirror.tar", "--mirror", mirror, "--ca", "ca.crt")
			equal(w, "the fingerprint", fingerprint.FindStringSubmatch(written.stdout)[1], fingerprint.FindStringSubmatch(exported.stdout)[1])
			equal(w, "the key", site.read("cosign.pub"), w.read("cosign.pub"))
			empty := site.run(1, "verify")
			site.has(empty, "missing-tag", "fixarch import FILE")
			site.lacks(empty, "fixarch publish")
			site.has(site.run(2, "publish"), "archives fill this mirror")

			// An import with no config leaves the lock as init wrote it, as a read-only registry does.
			site.run(0, "import", "mirror.tar", "--mirror", site.mirror.Host+"/k8s")
			site.lacks(site.run(0, "verify"), "changed", "not checked")
			lock := site.read("images.lock")
			site.lacks(site.noWrites(0, "import", "mirror.tar"), "Warning")
			equal(w, "the lock", site.read("images.lock"), lock)

			printed := site.run(0, "configure", "kubeadm")
			equal(w, "warnings", printed.stderr, "")
			site.write("kubeadm.yaml", printed.stdout)
			for _, name := range site.kubeadmImages("--config", "kubeadm.yaml") {
				equal(w, name, labels(site.mirror.Pull(strings.TrimPrefix(name, host+"/"))), "amd64 arm64")
			}
			const coreDNS = "registry.k8s.io/coredns/coredns:v1.12.1"
			site.stdin = "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a, image: " + coreDNS + "}]}\n"
			site.has(site.run(0, "rewrite", "--pin", "-"), mirror+"/coredns/coredns:v1.12.1@sha256:")

			site.write("node/etc/containerd/config.toml", "# ours\nversion = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]\n  bin_dir = '/ours'\n")
			site.has(site.run(0, "configure", "containerd", "--to", "node"), "Merged into", "config.toml.before-fixarch")
			site.has(site.judge("containerd", "--config", "node/etc/containerd/config.toml", "config", "dump"),
				`bin_dir = "/ours"`, `sandbox_image = "`+mirror+"/pause:3.10.1", `config_path = "/etc/containerd/certs.d"`)
			site.lacks(site.run(0, "configure", "containerd", "--to", "node").stdout, "Merged", "Wrote")
			hosts := "node/etc/containerd/certs.d/registry.k8s.io/hosts.toml"
			site.lacks(site.read(hosts), site.dir)
			site.write(hosts, strings.ReplaceAll(site.read(hosts), `"/etc/`, `"`+site.path("node/etc")+"/"))
			site.containerd()("images", "pull", "--hosts-dir", "node/etc/containerd/certs.d", coreDNS)
			site.has(site.run(2, "configure", "containerd", "--to", "node"), "nothing is written", "--replace")
			site.has(site.run(0, "configure", "containerd", "--to", "node", "--replace"), "Replaced")

			site.run(0, "configure", "cri-o", "--to", "node")
			trust := []string{"--src-cert-dir", "node/etc/containers/certs.d/" + host}
			for _, name := range []string{coreDNS, mirror + "/coredns:v1.12.1", mirror + "/pause:3.10.1"} {
				if r := site.pullUnderPolicy(name, trust...); r.code != 0 {
					t.Errorf("%s: %s", name, r)
				}
			}
			site.mirror.Push("k8s/pause:3.10.1", healthy("forged"))
			site.has(site.pullUnderPolicy("registry.k8s.io/pause:3.10.1", trust...), "Source image rejected")
			site.lacks(site.run(1, "verify"), "fixarch publish")
			site.run(0, "import", "mirror.tar")
			site.run(0, "verify")
		})
	}
}

func TestASiteFollowsUpdatesAndPrunes(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1.0", healthy("1.0"))
	before := w.up.Push("tool:1", healthy("tool"))
	w.up.Push("odd:1", mislabelled("odd"))
	images := func(stable string) string {
		return "images: [{source: '${UP}/app', tags: {semver: '>=1', latest: 1}}, '${UP}/tool:1', " +
			"{source: '${UP}/odd:1', strategy: copy}, {source: '${UP}/app:" + stable + "', names: 'team/app:stable'}]"
	}
	w.signed(images("1.0"))
	w.run(0, "publish")
	w.run(0, "export", "--split", "4MB", "--to", "first.tar")
	site := w.across()
	w.exec(0, "sh", "-c", "cp first.tar.* site")
	w.run(0, "keygen", "--key", "site/other.key")
	mirror := site.mirror.Host + "/k8s"
	site.has(site.run(1, "init", "--from-archive", "first.tar.001", "--mirror", mirror, "--archive-key", "other.pub"),
		"no valid signature", "nothing is written")
	equal(w, "a file after a refusal", site.exists("images.yaml"), false)
	w.carry(site, "cosign.pub")
	site.has(site.run(0, "init", "--from-archive", "first.tar.001", "--mirror", mirror, "--archive-key", "cosign.pub"), "as --archive-key demands")
	site.has(site.run(2, "init", "--from-archive", "first.tar.001", "--mirror", mirror), "exists already", "--add")
	site.run(0, "import", "first.tar.001")
	site.run(0, "verify")

	w.up.Push("app:1.1", healthy("1.1"))
	w.up.Push("tool:1", healthy("skipped"))
	w.signed(images("1.1"))
	w.run(0, "publish")
	w.run(0, "export", "--since", "first.tar.001", "--to", "skipped.tar")
	after := w.up.Push("tool:1", healthy("newer"))
	w.run(0, "publish")
	w.run(0, "export", "--since", "first.tar.001", "--to", "update.tar")
	w.up.Close()
	w.carry(site, "skipped.tar", "update.tar")

	// The lock moves twice before the mirror does, and the name's history is kept all the same.
	site.write("images.yaml", site.read("images.yaml")+"# ours\nhistory: 3\n")
	site.has(site.run(0, "init", "--add", "--from-archive", "skipped.tar"), "app:1.0", "--drop-missing")
	site.run(0, "init", "--add", "--from-archive", "update.tar")
	site.has(site.read("images.yaml"), "# ours", "app:1.0")
	site.has(site.run(1, "verify"), "has missed a move")
	site.write("served.yaml", strings.Replace(site.read("images.yaml"), site.mirror.Host, site.serve("--prefix", "k8s", "first.tar.001", "update.tar"), 1))
	site.lacks(site.run(0, "verify", "--config", "served.yaml", "--lock", "images.lock"), "history")
	site.run(0, "import", "update.tar")
	site.run(0, "verify")
	equal(w, "the name", site.mirror.Digest("k8s/tool:1"), after.Digest)
	equal(w, "its history", site.mirror.Digest("k8s/tool:history-1-"+before.Digest.Encoded()[:12]), before.Digest)
	site.noWrites(0, "prune", "--yes")

	site.run(0, "init", "--add", "--from-archive", "update.tar", "--drop-missing")
	site.run(0, "prune", "--yes")
	equal(w, "the dropped name", site.mirror.Digest("k8s/app:1.0"), "")
	site.run(0, "verify")

	site.has(site.run(0, "import", "first.tar.001"), "does not list app:1.0", "fixarch init --add --from-archive first.tar.001")
	site.run(0, "init", "--add", "--from-archive", "first.tar.001")
	site.run(0, "verify")

	// A config from outside is told why the public key does not find its names.
	site.write("copied.yaml", "mirror: "+mirror+"\nsigning: {public-key: cosign.pub}\nimages: ${UP}/tool:1\n")
	site.has(site.run(1, "verify", "--config", "copied.yaml", "--lock", "images.lock"), "signing.signed-as")

	// Somebody else's archive brings a key of its own.
	w.write("cosign.key", site.read("other.key"))
	w.write("cosign.pub", site.read("other.pub"))
	w.config("images: {source: '"+mirror+"/tool:1', names: 'tool:1'}", "signing: {key: cosign.key}", "attachments: false")
	w.setenv("MIRROR=oci:other")
	w.run(0, "publish", "--lock", "other.lock")
	w.run(0, "export", "--lock", "other.lock", "--to", "site/other.tar")
	site.has(site.run(1, "init", "--add", "--from-archive", "other.tar"), "no valid signature", "fingerprint")
}
