package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// serve starts fixarch serve on a free port, and logs to serve.log.
func (w *world) serve(args ...string) (address string) {
	w.Helper()
	address = Must(rig.FreeAddress())
	command := w.command(fixarch(), append([]string{"serve", "--verbose", "--listen", address}, args...)...)
	stop := Must(rig.Start(command, w.path("serve.log"), "tcp", address))
	w.Cleanup(func() {
		stop()
		equal(w, "serve's exit code", command.ProcessState.ExitCode(), 0)
		w.lacks(w.read("serve.log"), "DATA RACE", "panic", password, basicLogin)
	})
	return address
}

func TestRealClientsPullFromServe(t *testing.T) {
	for name, secure := range map[string]bool{"a folder": false, "an archive, with TLS and a password": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			helm := w.kubernetesTool("helm")
			w.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
			w.exec(0, helm, "package", "chart")
			w.exec(0, helm, "push", "--plain-http", "chart-1.0.0.tgz", "oci://"+w.up.Host+"/charts")
			w.up.Push("app:1", mislabelled(""))
			w.up.Push("kept:1", healthy("kept"))
			w.signUpstream("upstream", w.up.Host+"/kept:1", "--new-bundle-format")
			w.setenv("MIRROR=oci:mirror")
			w.signed("images: ['${UP}/app:1', '${UP}/kept:1', '${UP}/charts/chart:1.0.0']")
			published := w.report(0, "publish").Images[0].Digest
			w.up.Close()

			args := []string{"--prefix", "k8s"}
			ctrFlags, helmFlags, tlsFlag := []string{"--plain-http"}, []string{"--plain-http"}, "--tls-verify=false"
			if secure {
				w.run(0, "export", "--to", "mirror.tar", "--split", "2MB")
				Check(os.RemoveAll(w.path("mirror")))
				w.passwordSetting()
				args = append(args, "mirror.tar.001", "--archive-key", "cosign.pub", "--htpasswd", "htpasswd",
					"--tls-dir", "tls", "--host", "127.0.0.1")
				ctrFlags, helmFlags, tlsFlag = []string{"--user", "robot:" + password, "--hosts-dir", "hosts"}, nil, "--tls-verify=true"
			}
			host := w.serve(args...)
			app := host + "/k8s/app:1"
			if secure {
				w.has(w.try(w.need(rig.Program("skopeo")), "inspect", "docker://"+app), "unknown authority")
				w.setenv("SSL_CERT_FILE=" + w.path("tls/ca.crt"))
				w.has(w.try(w.need(rig.Program("crane")), "digest", app), "401")
				w.logIn("home/.docker/config.json", host)
				w.logIn("run/containers/auth.json", host)
				// ctr takes loopback for plain HTTP.
				w.write("hosts/"+host+"/hosts.toml", fmt.Sprintf("server = %q\n[host.%[1]q]\n", "https://"+host))
			}

			ctr := w.containerd()
			ctr(append(append([]string{"images", "pull"}, ctrFlags...), app)...)
			w.has(ctr("run", "--rm", "--fifo-dir", w.path("run"), "--cgroup", "", app, "test"), "linux/amd64")
			w.podman("pull", tlsFlag, "--arch", "arm64", app)
			equal(w, "podman's image", w.podman("image", "inspect", "--format", "{{.Architecture}}", app).stdout, "arm64\n")
			w.judge("skopeo", "--insecure-policy", "copy", "--all", "--src-"+tlsFlag[2:], "docker://"+app, "oci:copied")
			w.has(w.judge("crane", "validate", "--remote", app), "PASS")
			w.has(w.judge("crane", "digest", app), published.String())
			w.has(w.judge("crane", "catalog", host), "k8s/app k8s/charts/chart k8s/kept")
			w.has(w.try(w.need(rig.Program("crane")), "tag", app, "2"), "read-only")
			w.exec(0, helm, append([]string{"pull", "oci://" + host + "/k8s/charts/chart", "--destination", "tmp"}, helmFlags...)...)
			equal(w, "the chart", w.read("tmp/chart-1.0.0.tgz"), w.read("chart-1.0.0.tgz"))
			w.cosign2(0, "verify", "--key", "cosign.pub", app)
			w.cosign3(0, "verify", "--key", "cosign.pub", app)
			w.cosign3(0, "verify", "--key", "upstream.pub", host+"/k8s/kept:1")
			w.has(w.repairAttestation(w.cosign3, app), "config-mismatch")
			w.has(w.read("serve.log"), "serving 3 names", "GET /v2/k8s/kept/referrers/")
		})
	}
}

func TestServePassesTheConformanceSuite(t *testing.T) {
	w := newWorld(t)
	source := w.withReferrersAPI(w.up)
	list := source.Push("app:1", TinyList("1", amd64, arm64))
	sbom := Artifact(ocispec.Manifest{ArtifactType: "application/spdx+json", Subject: &list.Descriptor},
		NewBlob(ocispec.MediaTypeEmptyJSON, []byte("{}")), NewBlob("application/spdx+json", []byte(`{"packages": []}`)))
	source.Push("app", sbom)
	w.setenv("MIRROR=oci:mirror")
	w.signed("images: {source: '" + source.Host + "/app:1', names: ['app:1', 'app:2', 'app:latest']}")
	w.run(0, "publish")
	w.run(0, "export", "--to", "mirror.tar")
	var manifests, blobs []string
	for _, root := range []Manifest{list, sbom} {
		root.Walk(func(m Manifest) {
			manifests = append(manifests, m.Digest.String())
			for _, blob := range m.Blobs {
				blobs = append(blobs, blob.Digest.String())
			}
		})
	}
	for _, path := range []string{"mirror", "mirror.tar"} {
		w.setenv("OCI_REGISTRY="+w.serve(path), "OCI_TLS=disabled", "OCI_REPO1=app", "OCI_REPO2=app", "OCI_API_PUSH=false",
			"OCI_RO_DATA_TAGS=1 2 latest", "OCI_RO_DATA_MANIFESTS="+strings.Join(manifests, " "),
			"OCI_RO_DATA_BLOBS="+strings.Join(blobs, " "), "OCI_RO_DATA_REFERRERS="+list.Digest.String())
		// Read-only, the suite panics after its verdict, so its exit code says nothing.
		verdict := w.try(Must(rig.GoTool("conformance")))
		w.has(verdict, "OCI Conformance Result: Pass", "read-only/pull: Pass", "read-only/tag-list: Pass", "read-only/referrers: Pass")
	}
}

func TestServeEndsAPullBeforeItStops(t *testing.T) {
	w := newWorld(t)
	noise := Noise(0, 24<<20) // more than the sockets hold
	layer := NewBlob("application/octet-stream", noise)
	w.up.Push("data:1", Artifact(ocispec.Manifest{}, NewBlob("application/x-data", []byte("{}")), layer))
	w.config("images: ${UP}/data:1")
	w.run(0, "publish")
	w.run(0, "export", "--to", "mirror.tar")
	ca := w.certify("ca", nil)
	w.certify("server", ca)
	roots := x509.NewCertPool()
	roots.AddCert(ca.certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}

	command := w.command(fixarch(), "serve", "mirror.tar", "--listen", "127.0.0.1:0", "--tls-cert", "server.crt", "--tls-key", "server.key")
	log := bufio.NewScanner(Must(command.StderrPipe()))
	Check(command.Start())
	defer func() { _ = command.Process.Kill() }()
	var address string
	for address == "" && log.Scan() {
		_, address, _ = strings.Cut(log.Text(), "serving 1 name at ")
	}
	pull, err := client.Get(address + "/v2/data/blobs/" + layer.Digest.String())
	Check(err)
	defer pull.Body.Close()
	Check(command.Process.Signal(syscall.SIGTERM))
	w.eventually("serve takes no new client", func() bool {
		health, err := client.Get(address + "/healthz")
		return err != nil || health.Body.Close() != nil
	})
	equal(w, "the layer", digest.FromBytes(Must(io.ReadAll(pull.Body))), layer.Digest)
	equal(w, "the end", command.Wait(), nil)
	equal(w, "temporary files", len(Must(filepath.Glob(w.path("tmp/*")))), 0)
}

func TestServeSaysWhatIsWrongWithItsFlags(t *testing.T) {
	w := newWorld(t)
	refuses := func(code int, want string, args ...string) {
		w.Helper()
		if !strings.Contains(strings.Join(args, " "), "--listen") {
			args = append(args, "--listen", "127.0.0.1:0")
		}
		w.has(w.run(code, append([]string{"serve"}, args...)...), want)
	}
	refuses(2, "there is no images.yaml")
	w.config("images: ${UP}/app:1")
	refuses(2, "is the registry")
	w.config("replicas: ['oci:copy']", "images: ${UP}/app:1")
	refuses(2, "run `fixarch publish` first")
	for want, args := range map[string]string{
		"can be reached from other machines": "--listen :0", "write it like 127.0.0.1:5000": "--listen 5000",
		"give both": "--tls-cert a.crt", "--tls-dir and --host go together": "--tls-dir tls",
		"only one of": "--tls-dir tls --host a --plain-http", "is not a host's name": "--tls-dir tls --host https://a",
		"not a certificate and its key": "--tls-cert images.yaml --tls-key images.yaml",
		"not a user and a bcrypt hash":  "--htpasswd images.yaml", "more than 0": "--max-connections 0",
	} {
		refuses(2, want, append(strings.Fields(args), "absent.tar")...)
	}
	refuses(2, "cannot be read in place", "-")
	refuses(3, "give another address or port", "absent.tar", "--listen", w.up.Host)
}
