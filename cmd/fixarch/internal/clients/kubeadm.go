package clients

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// kubeadmRepositories gives the keys that ClusterConfiguration has in every API version.
func (s *site) kubeadmRepositories(client string) string {
	repository := s.under(s.kubernetesFolder())
	keys := fmt.Sprintf("imageRepository: %q\n", repository)
	asked := s.release.Images(true)
	switch {
	case s.release.Version == "":
		s.warn("%s asks the mirror for kube-apiserver and the rest of the control plane too, "+
			"and %s lists no version of it: %s, or name the version with --kubernetes",
			client, s.Config.File, s.howToAdd("run `fixarch init --add --kubernetes VERSION`"))
		return keys
	case !s.release.Known():
		s.warn("the etcd, CoreDNS and pause tags of Kubernetes %s are not known: "+
			"compare `kubeadm config images list` with %s", s.release.Version, s.Config.File)
	}
	flat := "coredns:" + s.release.CoreDNS
	if at := slices.Index(asked, flat); at >= 0 && !s.hasKubernetes(flat) && s.hasKubernetes("coredns/"+flat) {
		keys += fmt.Sprintf("dns:\n  imageRepository: %q\n", repository+"/coredns")
		asked[at] = "coredns/" + flat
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
# If the mirror has a password, it goes into the runtime's settings too: kubeadm takes none.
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
	s.file("control-plane.yaml", `# Merge into the cluster's KubeadmControlPlane.
# The keys are the same in v1beta1 and v1beta2.
# If the mirror has a password, give it to the machines' runtime with kubeadmConfigSpec.files, from a Secret.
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
	repositories := s.kubeadmRepositories("kind")
	runtime := fmt.Sprintf("[plugins.%q.registry]\n  config_path = %q\n", plugin2, certsFolder)
	if pause := s.pause("kind"); pause != "" {
		runtime += fmt.Sprintf("[plugins.%q]\n  sandbox_image = %q\n", plugin2, pause)
	}
	if !s.hasKubernetes(kindPause) {
		s.warn("kind's own sandbox image is %s, which %s does not list: "+
			"keep the sandbox_image patch, and %s before `kind build node-image`",
			kindPause, s.Config.File, s.outside("add that tag"))
	}
	// kubeadm names the mirror itself, so only other images, or the mirror's own TLS, need files.
	var nodes string
	hosts := s.upstreams()
	if !s.hasAddOns() {
		hosts = slices.DeleteFunc(hosts, s.servesKubernetes)
	}
	if len(hosts) > 0 || s.needsOwnHostFile() {
		nodes = "nodes:\n  - role: control-plane\n    extraMounts: # give every node this mount\n" +
			"      - {hostPath: ./certs.d, containerPath: " + certsFolder + ", readOnly: true}\n"
	}
	s.file("kind.yaml", `# For "kind create cluster --config", with a node image of the same Kubernetes version.
# If the mirror has a password, add this to containerdConfigPatches:
%skind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
%scontainerdConfigPatches:
  - |
%s%s`, s.containerdAuth(plugin2), indent(4, repositories), indent(4, runtime), nodes)
	s.hostFiles("certs.d", hosts)
	if len(hosts) > 0 {
		s.checkRoutes("kind", s.hostRoutes())
	}
	return nil
}
