package clients

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// This file has kubeadm, and the tools that drive it.

// kubeadmRepositories gives the keys that ClusterConfiguration has in every API version.
func (s *site) kubeadmRepositories(client string) string {
	keys, asked := fmt.Sprintf("imageRepository: %q\n", s.mirror), s.release.Images(true)
	switch {
	case s.release.Version == "":
		s.warn("%s asks the mirror for kube-apiserver and the rest of the control plane too, and %s lists no version of it: "+
			"run `fixarch init --add --kubernetes VERSION`, or name the version with --kubernetes", client, s.Config.File)
		return keys
	case !s.release.Known():
		s.warn("the etcd, CoreDNS and pause tags of Kubernetes %s are not known: compare `kubeadm config images list` with %s", s.release.Version, s.Config.File)
	}
	flat := "coredns:" + s.release.CoreDNS
	if at := slices.Index(asked, flat); at >= 0 && !s.has(flat) && s.has("coredns/"+flat) {
		keys, asked[at] = keys+fmt.Sprintf("dns:\n  imageRepository: %q\n", s.mirror+"/coredns"), "coredns/"+flat
	}
	s.need(client, asked...)
	return keys
}

func (s *site) versionKey(key string) string {
	if s.release.Version == "" {
		return ""
	}
	return key + ": " + s.release.Version + "\n"
}

func indent(spaces int, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.Repeat(" ", spaces) + line)
	}
	return out.String()
}

// apiRelease stands for a current release where none is named.
func (s *site) apiRelease() kubernetes.Release {
	release, _ := kubernetes.Parse(cmp.Or(s.release.Version, "v1.99.0"))
	return release
}

func (s *site) kubeadm() error {
	s.file("kubeadm.yaml", `# For "kubeadm init --config". Pods get their pause image from the runtime, so
# also run "fixarch configure containerd" or "fixarch configure cri-o".
apiVersion: %s
kind: ClusterConfiguration
%s%s`, s.apiRelease().ConfigAPI(), s.versionKey("kubernetesVersion"), s.kubeadmRepositories("kubeadm"))
	return nil
}

func (s *site) clusterAPI() error {
	keys := s.kubeadmRepositories("Cluster API")
	// Cluster API changes a running CoreDNS only to the tag that is set here.
	if tag := s.release.CoreDNS; tag != "" {
		if !strings.Contains(keys, "dns:") {
			keys += "dns:\n"
			s.need("Cluster API", "coredns:"+tag)
		}
		keys += fmt.Sprintf("  imageTag: %q\n", tag)
	}
	api := "v1beta1"
	if s.apiRelease().AtLeast(34, 0) {
		api = "v1beta2"
	}
	s.file("control-plane.yaml", `# Merge into the cluster's KubeadmControlPlane. The keys are the same in v1beta1 and v1beta2.
apiVersion: controlplane.cluster.x-k8s.io/%s
kind: KubeadmControlPlane
spec:
%s  kubeadmConfigSpec:
    clusterConfiguration:
%s`, api, indent(2, s.versionKey("version")), indent(6, keys))
	return nil
}

// kindPause is the sandbox image of kind's base image, whatever kubeadm lists.
const kindPause = "pause:3.10"

func (s *site) kind() error {
	repositories, runtime := s.kubeadmRepositories("kind"), "[plugins.\"io.containerd.grpc.v1.cri\".registry]\n  config_path = \""+certsFolder+"\"\n"
	if pause := s.pause("kind"); pause != "" {
		runtime += fmt.Sprintf("[plugins.\"io.containerd.grpc.v1.cri\"]\n  sandbox_image = %q\n", pause)
	}
	if !s.has(kindPause) {
		s.warn("kind's own sandbox image is %s, which %s does not list: keep the sandbox_image patch, and add that tag before `kind build node-image`", kindPause, s.Config.File)
	}
	// kubeadm names the mirror itself, so only other images, or the mirror's own TLS, need files.
	var nodes string
	hosts := slices.DeleteFunc(s.upstreams(), func(host string) bool { return s.servesKubernetes(host) && !s.hasAddOns() })
	if len(hosts) > 0 || s.needsOwnHostFile() {
		nodes = "nodes:\n  - role: control-plane\n    extraMounts: # give every node this mount\n      - {hostPath: ./certs.d, containerPath: " + certsFolder + ", readOnly: true}\n"
	}
	s.file("kind.yaml", `# For "kind create cluster --config", with a node image of the same Kubernetes version.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
%scontainerdConfigPatches:
  - |
%s%s`, indent(4, repositories), indent(4, runtime), nodes)
	if s.hostFiles("certs.d", hosts); len(hosts) > 0 {
		s.checkRoutes("kind", s.hostRoutes())
	}
	return nil
}

func (s *site) kubespray() error {
	var out strings.Builder
	set := func(key, value string) { fmt.Fprintf(&out, "%s: %q\n", key, value) }
	routes := s.hostRoutes()
	routes[s.Config.Mirror.Host] = s.mirror // a variable, unlike a runtime's setting, can lead from the mirror's own host
	for _, key := range []string{"kube", "gcr", "docker", "quay", "github"} {
		set(key+"_image_repo", s.mirror)
	}
	if s.release.Version != "" {
		set("kube_version", strings.TrimPrefix(s.release.Version, "v"))
		s.need("kubespray", s.release.Images(true)[:4]...)
	}
	out.WriteString("# kubespray's own default tags differ from kubeadm's, so these name what the mirror has.\n")
	for _, image := range []struct {
		key, wanted  string
		repositories []string
	}{
		{"etcd", s.release.Etcd, []string{"coreos/etcd", "etcd"}},
		{"coredns", s.release.CoreDNS, []string{"coredns/coredns", "coredns"}},
		{"pod_infra", s.release.Pause, []string{"pause"}},
	} {
		at := slices.IndexFunc(image.repositories, func(repository string) bool { return s.tagFor(repository, image.wanted) != "" })
		repository := image.repositories[max(at, 0)]
		if set(image.key+"_image_repo", s.mirror+"/"+repository); at < 0 {
			s.warn("kubespray asks the mirror for %s, and %s lists no version of it", repository, s.Config.File)
			continue
		}
		tag := s.tagFor(repository, image.wanted)
		if set(image.key+"_image_tag", tag); repository == "pause" {
			set("pod_infra_version", tag) // CRI-O's setting uses this one
		}
	}
	if strings.Contains("/"+s.Config.Mirror.Prefix, "/coredns") {
		s.warn("kubespray cuts kubeadm's DNS repository at the first /coredns, which the mirror's own path holds: use another prefix")
	}
	s.checkRoutes("kubespray", routes, "etcd", "coredns")
	s.file("group_vars/all/mirror.yml", "# For the inventory's group_vars/all. Add kubespray's other images with\n# \"fixarch init --add --from-list images.list\".\n%s", out.String())
	return nil
}
