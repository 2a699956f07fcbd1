package clients

import (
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

// sources lists each image's repository, with the mirror's repositories for it.
func (s *site) sources(visit func(source config.Reference, repositories []string)) {
	for i := range s.Config.Images {
		if image := &s.Config.Images[i]; image.Source.Host != "" {
			visit(image.Source, s.Config.Repositories(image))
		}
	}
}

// servesKubernetes also knows a host that stands in for Kubernetes' own.
func (s *site) servesKubernetes(host string) bool {
	serves := host == kubernetes.Registry || host == "k8s.gcr.io"
	s.sources(func(source config.Reference, _ []string) {
		serves = serves || source.Host == host && slices.Contains([]string{"kube-apiserver", "pause"}, path.Base(source.Repository))
	})
	return serves
}

// upstreams are the hosts that the mirror replaces.
func (s *site) upstreams() (hosts []string) {
	s.sources(func(source config.Reference, _ []string) {
		if hosts = append(hosts, source.Host); s.servesKubernetes(source.Host) {
			hosts = append(hosts, kubernetes.Registry)
		}
	})
	if s.release.Version != "" {
		hosts = append(hosts, s.release.DefaultRegistry())
	}
	slices.Sort(hosts)
	return slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == s.Config.Mirror.Host })
}

// needUpstreamPaths warns of images that the mirror has only under other names, for clients that cannot rename.
func (s *site) needUpstreamPaths(client string, exceptRecipes ...string) {
	var asked []string
	for _, t := range s.targets {
		standIn := s.servesKubernetes(t.Source.Host) && !strings.HasSuffix(t.Source.Host, "k8s.io") && len(t.Image.Names) > 0
		if t.Source.Host != "" && t.Source.Host != s.Config.Mirror.Host && t.Source.Tag != "" && !standIn &&
			!slices.Contains(exceptRecipes, recipes.ForRepository(t.Source.Repository)) {
			asked = append(asked, t.Source.Repository+":"+t.Source.Tag)
		}
	}
	s.need(client, asked...)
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
