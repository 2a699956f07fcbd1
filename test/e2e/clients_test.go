package e2e

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// kubeadmVersion is that of the kubeadm that `make tools` installs.
const kubeadmVersion = "v1.34.3"

func (w *world) kubeadmImages(args ...string) []string {
	w.Helper()
	kubeadm := w.need(rig.Installed("conda", "bin", "kubeadm"))
	return strings.Fields(w.exec(0, kubeadm, append([]string{"config", "images", "list"}, args...)...).stdout)
}

// kubernetesMirror takes the steps of a new user, on stand-ins under the names that kubeadm lists.
func (w *world) kubernetesMirror() (mirror string, upstreamNames []string) {
	w.Helper()
	mirror, upstreamNames = w.mirror.Host+"/k8s", w.kubeadmImages("--kubernetes-version", kubeadmVersion)
	for _, name := range upstreamNames {
		w.up.Push(strings.TrimPrefix(name, "registry.k8s.io/"), mislabelled(name))
	}
	w.run(0, "keygen")
	w.run(0, "init", "--kubernetes", kubeadmVersion, "--mirror", mirror, "--upstream", w.up.Host, "--key", "cosign.key")
	w.run(0, "publish")
	return mirror, upstreamNames
}

// containerd starts one of its own, and gives a way to run ctr against it.
func (w *world) containerd() (ctr func(args ...string) result) {
	w.Helper()
	w.needRoot()
	socket := w.path("containerd.sock")
	w.write("containerd.toml", fmt.Sprintf(`version = 2
root = %q
state = %q
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = %q`, w.path("containerd"), w.path("run/containerd"), socket))
	w.Cleanup(Must(rig.Start(w.command(w.need(rig.Program("containerd")), "--config", "containerd.toml"), w.path("containerd.log"), "unix", socket)))
	w.setenv("CONTAINERD_SNAPSHOTTER=native")
	return func(args ...string) result {
		w.Helper()
		return w.judge("ctr", append([]string{"--address", socket, "--namespace", filepath.Base(w.dir)}, args...)...)
	}
}

// podman has a store of its own.
func (w *world) podman(args ...string) result {
	w.Helper()
	return w.judge("podman", append([]string{"--root", w.path("podman"), "--runroot", w.path("run/podman"), "--tmpdir", w.path("run/libpod"),
		"--storage-driver", "vfs", "--events-backend", "none", "--cgroup-manager", "cgroupfs"}, args...)...)
}

func TestKubeadmFindsEveryImageOnTheMirror(t *testing.T) {
	w := newWorld(t)
	_, upstreamNames := w.kubernetesMirror()
	for _, how := range []string{"text", "json", "yaml"} {
		w.stdin = strings.Join(w.kubeadmImages("--kubernetes-version", kubeadmVersion), "\n")
		if how != "text" {
			w.stdin = w.judge("kubeadm", "config", "images", "list", "--kubernetes-version", kubeadmVersion, "-o", how).stdout
		}
		w.stdin = "W0102 15:04:05.000000   1 version.go:104] could not fetch a version: no route\n" + w.stdin
		for _, source := range [][]string{{"--kubernetes", kubeadmVersion}, {"--from-list", "-"}} {
			written := w.run(0, append([]string{"init", "--config", "-", "--mirror", "oci:m"}, source...)...).stdout
			equal(w, "sources", strings.Count(written, "- source:"), len(upstreamNames))
			for _, name := range upstreamNames {
				w.has(written+" ", "- source: "+name)
			}
		}
	}

	printed := w.run(0, "configure", "kubeadm")
	equal(w, "warnings", printed.stderr, "")
	w.write("kubeadm.yaml", printed.stdout)
	w.judge("kubeadm", "config", "validate", "--config", "kubeadm.yaml")
	asked := w.kubeadmImages("--config", "kubeadm.yaml")
	equal(w, "images", len(asked), 7)
	for _, name := range asked {
		equal(w, name, labels(w.mirror.Pull(strings.TrimPrefix(name, w.mirror.Host+"/"))), "amd64 arm64")
	}
	w.has(w.run(2, "init", "--kubernetes", kubeadmVersion, "--mirror", "oci:m"), "--add")
	w.has(w.run(0, "init", "--add", "--kubernetes", "v1.34.99").stderr, "warning: Kubernetes v1.34.99 is newer")
	w.has(w.run(0, "configure", "kubeadm"), "kubernetesVersion: v1.34.99", "warning: Kubernetes v1.34.99 is newer")
	w.has(w.run(2, "init", "--add", "--kubernetes", "v1.99.0"), "images list --kubernetes-version v1.99.0 |")
}

func TestRuntimesPullUpstreamNamesFromTheMirror(t *testing.T) {
	w := newWorld(t)
	w.kubernetesMirror()
	w.up.Close()
	const name = "registry.k8s.io/coredns/coredns:v1.12.1"

	w.has(w.run(0, "configure", "containerd", "--runtime-version", "1.7", "--to", "node").stderr, "pause:3.8")
	ctr := w.containerd()
	ctr("images", "pull", "--hosts-dir", "node/etc/containerd/certs.d", name)
	w.has(ctr("run", "--rm", "--fifo-dir", w.path("run"), "--cgroup", "", name, "test"), "linux/amd64")
	w.has(w.judge("containerd", "--config", "node/etc/containerd/config.toml", "config", "dump"), w.mirror.Host+"/k8s/pause:3.10.1")
	w.run(0, "configure", "containerd", "--to", "any")
	w.has(w.judge("containerd", "--config", "any/etc/containerd/config.toml", "config", "dump"),
		`sandbox_image = "`+w.mirror.Host+"/k8s/pause:3.10.1")

	w.run(0, "configure", "cri-o", "--to", "node")
	pull := func(name string) result {
		return w.try(w.need(rig.Program("skopeo")), "--policy", "node/etc/containers/policy.json", "--registries.d", "node/etc/containers/registries.d",
			"--registries-conf", "node/etc/containers/registries.conf.d/50-fixarch.conf", "copy", "docker://"+name, "dir:pulled")
	}
	for _, name := range []string{w.mirror.Host + "/k8s/coredns:v1.12.1", name} {
		if r := pull(name); r.code != 0 {
			w.Errorf("%s: %s", name, r)
		}
	}
	w.mirror.Push("k8s/pause:3.10.1", healthy("forged"))
	w.has(pull("registry.k8s.io/pause:3.10.1"), "Source image rejected")
}

func TestAnArm64ExportLoadsIntoContainerdAndPodman(t *testing.T) {
	w := newWorld(t)
	mirror, upstreamNames := w.kubernetesMirror()
	asked := w.kubeadmImages("--kubernetes-version", kubeadmVersion, "--image-repository", mirror)
	w.run(0, "export", "--platform", arm64, "--to", "arm64.tar")
	w.run(0, "export", "--platform", arm64, "--upstream-names", "--to", "upstream.tar")

	ctr := w.containerd()
	for _, archive := range []string{"arm64.tar", "upstream.tar"} {
		ctr("images", "import", "--all-platforms", "--digests", archive) // as `kind load image-archive` runs it
		w.podman("load", "--input", archive)
	}
	listed := strings.Split(ctr("images", "list").stdout, "\n")
	for _, name := range slices.Concat(asked, upstreamNames) {
		name = strings.Replace(name, "registry.k8s.io", w.up.Host, 1)
		equal(w, name+" in containerd", count(listed, name+" ", " linux/arm64 "), 1)
		equal(w, name+" in podman", w.podman("image", "inspect", "--format", "{{.Architecture}}", name).stdout, "arm64\n")
	}

	w.run(0, "export", "--platform", amd64, "--platform", arm64, "--to", "both.tar")
	ctr("images", "import", "--all-platforms", "--digests", "both.tar")
	w.run(0, "export", "--platform", amd64+","+arm64, "--per-image", "--to", "both")
	for _, file := range Must(filepath.Glob(w.path("both/*"))) {
		w.podman("load", "--input", file)
	}
	listed = strings.Split(ctr("images", "list").stdout, "\n")
	for _, name := range asked {
		equal(w, name+" for both in containerd", count(listed, name+" ", " linux/amd64,linux/arm64 "), 1)
		architecture := w.podman("image", "inspect", "--format", "{{.Architecture}}", name).stdout
		equal(w, name+" for both in podman", architecture, runtime.GOARCH+"\n")
	}

	w.run(0, "export", "--platform", arm64, "--per-image", "--to", "cache")
	file := "cache/" + strings.ReplaceAll(w.mirror.Host, ":", "_") + "_k8s_coredns_coredns_v1.12.1.tar"
	w.has(w.judge("skopeo", "inspect", "docker-archive:"+file), `"Architecture": "arm64"`)
	w.has(w.run(2, "import", "arm64.tar", "--mirror", "oci:m"), "without --platform")

	w.has(w.run(1, "export", "--platform", s390x, "--to", "out/s390x.tar"), "missing-platform", "Nothing was written")
	w.mirror.SetHook(when(deny, "GET /v2/k8s/pause/blobs/"+w.mirror.Pull("k8s/pause:3.10.1").Children[1].Blobs[1].Digest.String()))
	w.run(3, "export", "--platform", arm64, "--to", "out/denied.tar")
	w.run(3, "export", "--platform", arm64, "--per-image", "--to", "out")
	w.mirror.Delete("k8s/pause/manifests/3.10.1")
	w.has(w.run(1, "export", "--platform", arm64, "--to", "out/missing.tar"), "missing-tag")
	equal(w, "files left", fmt.Sprint(Must(filepath.Glob(w.path("out/*")))), "[]")
}
