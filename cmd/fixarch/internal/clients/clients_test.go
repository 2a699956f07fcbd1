package clients

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/rewrite"
	"github.com/fixarch/fixarch/pipeline/config"
)

func TestSettingsAndWarnings(t *testing.T) {
	const (
		v21 = "images: [k8s.gcr.io/kube-apiserver:v1.21.0, {source: k8s.gcr.io/coredns/coredns:v1.8.0, recipe: " +
			"coredns}, k8s.gcr.io/pause:3.4.1]\n"
		v34 = "images: [registry.k8s.io/kube-apiserver:v1.34.3, registry.k8s.io/coredns/coredns:v1.12.1, " +
			"registry.k8s.io/pause:3.10.1, quay.io/coreos/etcd:v3.5.21]\n"
	)
	for _, c := range []struct{ client, runtime, file, want string }{
		{"kubeadm", "", v21, "v1beta2 kind: ClusterConfiguration kubernetesVersion: v1.21.0 imageRepository: " +
			"\"m.example/k8s\" [kubeadm asks the mirror for kube-controller-manager:v1.21.0"},
		{"kubeadm", "", v21 + "flatten: true", "etcd:3.4.13-0, coredns/coredns:v1.8.0, which"},
		{"kubeadm", "", v34, `dns: imageRepository: "m.example/k8s/coredns"`},
		{"kubeadm", "", "images: r.io/pause:1.0", "lists no version of it"},
		{"cluster-api", "", v21, `v1beta1 kind: KubeadmControlPlane spec: version: v1.21.0 kubeadmConfigSpec: ` +
			`clusterConfiguration: imageRepository: "m.example/k8s" dns: imageTag: "v1.8.0"`},
		{"cluster-api", "", v34, `dns: imageRepository: "m.example/k8s/coredns" imageTag: "v1.12.1"`},
		{"kubespray", "", v34, `etcd_image_repo: "m.example/k8s/coreos/etcd" etcd_image_tag: ` +
			`"v3.5.21" coredns_image_repo: "m.example/k8s/coredns/coredns"`},
		{"kubespray", "", v21, "kubespray asks the mirror for coreos/etcd"},
		{"kind", "", v21, `sandbox_image = "m.example/k8s/pause:3.4.1"`},
		{"kind", "", v34, "kind's own sandbox image is pause:3.10"},
		{"kind", "", v34, "hostPath: ./certs.d"},
		{"containerd", "v2.1.4", v34,
			`version = 3 [plugins."io.containerd.cri.v1.images".pinned_images] sandbox = "m.example/k8s/pause:3.10.1"`},
		{"containerd", "", v34, `[plugins."io.containerd.grpc.v1.cri"] sandbox_image = "m.example/k8s/pause:3.10.1"`},
		{"containerd", "", v34, `cri.v1.images".pinned_images] sandbox = "m.example/k8s/pause:3.10.1"`},
		{"containerd", "", v34, `cri.v1.images".registry] config_path = "/etc/containerd/certs.d"`},
		{"containerd", "2.4", v34, "(pause:3.10.2 in 2.4)"},
		{"cri-o", "", v34 + "signing: {key: a.key}", `3.10.1" signature_policy = "/etc/containers/policy.json"`},
		{"cri-o", "", "images: r.io/a:1\nsigning: {key: a.key}", `[crio.image] signature_policy =`},
		{"cri-o", "", v34, `pause:3.10.1" [`}, // with no policy, the drop-in names none
		{"containerd", "2.1", v34, "(pause:3.10 in 2.1): keep the one that this config.toml sets"},
		{"containerd", "", v34 + "registries: {host: m.example, ca: /ca.pem}", `server = "https://m.example/v2/k8s" ` +
			`capabilities = ["pull", "resolve"] ca = "/etc/containerd/certs.d/m.example/ca.crt" override_path = true`},
		{"containerd", "", v34 + "flatten: true", "containerd will not get the mirror's copy of " +
			"registry.k8s.io/coredns/coredns:v1.12.1, quay.io/coreos/etcd:v3.5.21"},
		{"containerd", "", "images: m.example/team/app:1", "will not get the mirror's copy of m.example/team/app:1"},
		{"cri-o", "", "images: m.example/team/app:1",
			`prefix = "m.example/team/app" location = "m.example/k8s/team/app"`},
		{"cri-o", "", "images: {source: quay.io/coreos/etcd:v3.5.21, names: 'etcd:{version}-0'}",
			"will not get the mirror's copy of quay.io/coreos/etcd:v3.5.21"},
		{"cri-o", "", "images: [quay.io/a/b:2, {source: docker.io/a/b:2, names: c}, docker.io/a/b:1]",
			"copy of docker.io/a/b:2, because"},
		{"kind", "", "images: [registry.k8s.io/pause:3.10, registry.k8s.io/metrics-server:v1]",
			"Every pull from registry.k8s.io goes to the mirror"},
		{"kubespray", "", "images: [registry.k8s.io/kube-apiserver:v1.33.5, quay.io/coreos/etcd:v3.5.21, " +
			"quay.io/coreos/etcd:v3.6.5]", `etcd_image_tag: "v3.5.21"`},
		{"cri-o", "", v34 + "flatten: true\nsigning: {key: a.key}",
			`"prefix": "quay.io/coreos/etcd", "signedPrefix": "m.example/k8s/etcd"`},
		{"cri-o", "", v34 + "signing: {keyless: true}", "cannot express a keyless workflow identity"},
		{"cri-o", "", v34 + "signing: {key: a.key, formats: bundle}", "does not read Sigstore bundles"},
		{"kubeadm", "", v34 + "keep-host: true", `imageRepository: "m.example/k8s/registry.k8s.io" dns: ` +
			`imageRepository: "m.example/k8s/registry.k8s.io/coredns"`},
		{"kubeadm", "", v21 + "keep-host: true", `v1.21.0 imageRepository: "m.example/k8s/k8s.gcr.io"`},
		{"containerd", "", v34 + "keep-host: true", `server = "https://m.example/v2/k8s/quay.io"`},
		{"cri-o", "", v34 + "keep-host: true",
			`prefix = "quay.io" location = "m.example/k8s/quay.io" [[registry]] prefix = "registry.k8s.io" location`},
		{"kubespray", "", v34 + "keep-host: true", `etcd_image_repo: "m.example/k8s/quay.io/coreos/etcd"`},
		{"k3s", "", v34, `"quay.io": endpoint: ["https://m.example"] rewrite: '^(.*)$': 'k8s/$1'`},
		{"k3s", "", v34 + "keep-host: true", `'^(.*)$': 'k8s/quay.io/$1'`},
		{"k3s", "", "images: [r.io/a.b:1, {source: r.io/c/d:1, names: d}]",
			`rewrite: '^a\.b$': 'k8s/a.b' '^c/d$': 'k8s/d' configs:`},
		{"k3s", "", v34 + "registries: {host: m.example, ca: /ca.pem}", `ca_file: "/etc/rancher/k3s/mirror/ca.crt"`},
		{"k3s", "", v34 + "registries: {host: m.example, plain-http: true}",
			`"m.example": endpoint: ["http://m.example"]`},
		{"kustomize", "", "images: nginx:1", `- name: "nginx" newName: m.example/k8s/library/nginx`},
		{"kustomize", "", "images: {source: r.io/a, tags: {latest: 1}}", `- name: "r.io/a" newName: m.example/k8s/a`},
		{"kustomize", "", "images: {source: r.io/a:v1.10, names: 'b:{version}'}",
			`- name: "r.io/a:v1.10" newName: m.example/k8s/b newTag: "1.10" - name: "r.io/a"`},
		{"kyverno", "", v34 + "signing: {keyless: true, identity: me, issuer: you}",
			`- keyless: subject: "me" issuer: "you"`},
		{"kubeadm", "", v34, "password, it goes into the runtime's settings"},
		{"cluster-api", "", v34, "password, give it to the machines' runtime"},
		{"kind", "", v34, `registry.configs."m.example".auth]`},
		{"kubespray", "", v34, "containerd_registry_auth"},
		{"containerd", "2.1", v34, `[plugins."io.containerd.cri.v1.images".registry.configs."m.example".auth]`},
		{"cri-o", "", v34, "global_auth_file"},
		{"k3s", "", v34, "# auth: {username"},
		{"cri-o", "", v34 + "imported: true", "add signing.key outside"},
		{"cri-o", "", v34 + "imported: true\nsigning: {public-key: a.pub, formats: bundle}", "signing.formats outside"},
		{"cri-o", "", "images: r.io/a:1\nimported: true", "add one outside"},
		{"containerd", "2.4", v34 + "imported: true", "add that tag outside"},
		{"containerd", "", v34 + "imported: true\nflatten: true", "`names` outside"},
		{"kind", "", v34 + "imported: true", "add that tag outside"},
	} {
		cfg, err := config.Read(strings.NewReader("mirror: m.example/k8s\n"+c.file), "images.yaml", nil)
		if err != nil {
			t.Fatal(err)
		}
		settings, err := Configure(c.client, Request{
			Config: cfg, RuntimeVersion: c.runtime,
			PublicKey: func(string) ([]byte, error) { return []byte("key"), nil },
			Published: func() (*rewrite.Mirror, error) { return rewrite.NewMirror(cfg, nil, false) },
		})
		var all string
		for _, file := range settings.Files {
			all += file.Content
			isYAML := strings.HasSuffix(file.Path, ".yaml") || strings.HasSuffix(file.Path, ".yml")
			if isYAML && yaml.Unmarshal([]byte(file.Content), new(yaml.Node)) != nil {
				t.Errorf("%s is not YAML:\n%s", file.Path, file.Content)
			}
		}
		all += fmt.Sprint(settings.Warnings)
		if err != nil || !strings.Contains(strings.Join(strings.Fields(all), " "), c.want) {
			t.Errorf("%s lacks %q (%v):\n%s", c.client, c.want, err, all)
		}
	}
}
