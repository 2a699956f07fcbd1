package clients

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// This file works out which upstream names a runtime should take from the mirror, and how it reaches it.

// sources yields the images that come from a registry, and not from the mirror itself.
func (s *site) sources(yield func(*config.Image) bool) {
	for i := range s.Config.Images {
		image := &s.Config.Images[i]
		if image.Source.Host != "" && !strings.HasPrefix(image.Source.String(), s.mirror+"/") && !yield(image) {
			return
		}
	}
}

// servesKubernetes also knows a host that stands in for Kubernetes' own.
func (s *site) servesKubernetes(host string) bool {
	for image := range s.sources {
		if image.Source.Host == host && slices.Contains([]string{"kube-apiserver", "pause"}, path.Base(image.Source.Repository)) {
			return true
		}
	}
	return kubernetes.IsRegistry(host)
}

// isStandIn reports whether an image is renamed to what nodes ask Kubernetes' own host for.
func (s *site) isStandIn(image *config.Image) bool {
	return len(image.Names) > 0 && !kubernetes.IsRegistry(image.Source.Host) && s.servesKubernetes(image.Source.Host)
}

// hasAddOns reports whether Kubernetes' host gives more than kubeadm's images.
func (s *site) hasAddOns() bool {
	kubeadms := []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd", "coredns", "pause"}
	for image := range s.sources {
		if s.servesKubernetes(image.Source.Host) && !slices.Contains(kubeadms, path.Base(image.Source.Repository)) {
			return true
		}
	}
	return false
}

// hostRoutes leads each host that the mirror replaces to it.
func (s *site) hostRoutes() map[string]string {
	routes := map[string]string{}
	for image := range s.sources {
		if !s.isStandIn(image) {
			routes[image.Source.Host] = s.mirror
		}
		if s.servesKubernetes(image.Source.Host) {
			routes[kubernetes.Registry] = s.mirror
		}
	}
	if s.release.Version != "" {
		routes[s.release.DefaultRegistry()] = s.mirror
	}
	delete(routes, s.Config.Mirror.Host)
	return routes
}

func (s *site) upstreams() []string { return slices.Sorted(maps.Keys(s.hostRoutes())) }

// checkRoutes warns of each source whose own name does not lead to its copy.
func (s *site) checkRoutes(client string, routes map[string]string, exceptRecipes ...string) {
	var lost []string
	images := slices.Collect(s.sources)
	for _, t := range s.targets {
		source := t.Source
		lands := cmp.Or(routes[source.Host+"/"+source.Repository], routes[source.Host]+"/"+source.Repository) + ":" + source.Tag
		if slices.Contains(images, t.Image) && source.Tag != "" && !s.isStandIn(t.Image) && !slices.Contains(exceptRecipes, recipes.ForRepository(source.Repository)) &&
			!slices.ContainsFunc(t.Names, func(name string) bool { return s.mirror+"/"+name == lands }) {
			lost = append(lost, source.String())
		}
	}
	if len(lost) > 0 {
		s.warn("%s will not get the mirror's copy of %s, because no setting leads from that name to it: ask for the mirror's name, or keep upstream's path and tag in `names`",
			client, strings.Join(lost, ", "))
	}
}

func (s *site) registry() config.Registry {
	if at := slices.IndexFunc(s.Config.Registries, func(r config.Registry) bool { return r.Host == s.Config.Mirror.Host }); at >= 0 {
		return s.Config.Registries[at]
	}
	return config.Registry{}
}

func (s *site) plainHTTP() bool {
	host, settings := (&url.URL{Host: s.Config.Mirror.Host}).Hostname(), s.registry()
	return settings.PlainHTTP || (host == "localhost" || net.ParseIP(host).IsLoopback()) && settings.CA+settings.ClientCert == ""
}
