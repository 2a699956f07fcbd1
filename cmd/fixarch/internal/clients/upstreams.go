package clients

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// servesKubernetes reports whether a host is Kubernetes' own, or stands in for it.
func (s *site) servesKubernetes(host string) bool {
	return kubernetes.IsRegistry(host) || slices.ContainsFunc(s.sources, func(image *config.Image) bool {
		name := path.Base(image.Source.Repository)
		return image.Source.Host == host && (name == "kube-apiserver" || name == "pause")
	})
}

// isStandIn reports whether an image is renamed to what nodes ask Kubernetes' own host for.
func (s *site) isStandIn(image *config.Image) bool {
	return len(image.Names) > 0 && !kubernetes.IsRegistry(image.Source.Host) && s.servesKubernetes(image.Source.Host)
}

// hasAddOns reports whether Kubernetes' host gives more than kubeadm's images.
func (s *site) hasAddOns() bool {
	kubeadms := []string{
		"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd", "coredns", "pause",
	}
	return slices.ContainsFunc(s.sources, func(image *config.Image) bool {
		return s.servesKubernetes(image.Source.Host) && !slices.Contains(kubeadms, path.Base(image.Source.Repository))
	})
}

// hostRoutes leads each host that the mirror replaces to its place there.
func (s *site) hostRoutes() map[string]string {
	routes := map[string]string{}
	if s.release.Version != "" {
		routes[s.release.DefaultRegistry()] = s.under(s.kubernetesFolder())
	}
	if slices.ContainsFunc(s.sources, func(image *config.Image) bool { return s.servesKubernetes(image.Source.Host) }) {
		routes[kubernetes.Registry] = s.under(s.kubernetesFolder())
	}
	for _, image := range s.sources {
		if !s.isStandIn(image) {
			routes[image.Source.Host] = s.under(s.hostFolder(image.Source.Host))
		}
	}
	delete(routes, s.Config.Mirror.Host)
	return routes
}

// routes is hostRoutes, and also leads to the repositories that the mirror renames.
func (s *site) routes() map[string]string {
	routes := s.hostRoutes()
	kept := map[string]bool{}
	for _, image := range s.sources {
		source := image.Source
		repository := s.mainRepository(image)
		asked := source.Host + "/" + source.Repository
		place := s.under(repository)
		if repository == s.hostFolder(source.Host)+source.Repository {
			kept[asked] = true
		}
		switch {
		case image.IsNamespace(): // only its host's route leads to it
		case kept[asked] && routes[source.Host] != "":
			delete(routes, asked)
		case s.Config.Flatten && s.servesKubernetes(source.Host) && repository == "coredns":
			routes[asked] = place
			routes[kubernetes.Registry+"/coredns/coredns"] = place
		case !s.isStandIn(image):
			routes[asked] = place
		}
	}
	return routes
}

func (s *site) upstreams() []string { return slices.Sorted(maps.Keys(s.hostRoutes())) }

// checkRoutes warns of each source whose own name does not lead to its copy.
func (s *site) checkRoutes(client string, routes map[string]string, exceptRecipes ...string) {
	var lost []string
	for _, t := range s.targets {
		source := t.Source
		if !slices.Contains(s.sources, t.Image) || source.Tag == "" || s.isStandIn(t.Image) ||
			slices.Contains(exceptRecipes, recipes.ForRepository(source.Repository)) {
			continue
		}
		reached := cmp.Or(routes[source.Host+"/"+source.Repository], routes[source.Host]+"/"+source.Repository)
		if !slices.ContainsFunc(t.Names, func(name string) bool { return s.under(name) == reached+":"+source.Tag }) {
			lost = append(lost, source.String())
		}
	}
	for _, entry := range filter.Where(s.sources, (*config.Image).IsNamespace) {
		source := entry.Source
		if s.Config.Flatten || s.under(s.mainRepository(entry)) != routes[source.Host]+"/"+source.Repository {
			lost = append(lost, source.String())
		}
	}
	if len(lost) > 0 {
		s.warn("%s will not get the mirror's copy of %s, because no setting leads from that name to it: "+
			"ask for the mirror's name, or %s",
			client, strings.Join(lost, ", "), s.outside("keep upstream's path and tag in `names`"))
	}
}

func (s *site) hasCertificates() bool { return s.registry.CA != "" || s.registry.ClientCert != "" }

func (s *site) plainHTTP() bool {
	return s.registry.PlainHTTP || loopback.Is(s.Config.Mirror.Host) && !s.hasCertificates()
}

// origin is the mirror's scheme and host.
func (s *site) origin() string {
	if s.plainHTTP() {
		return "http://" + s.Config.Mirror.Host
	}
	return "https://" + s.Config.Mirror.Host
}
