package clients

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/recipes/kubernetes"
)

func (s *site) k3s() error {
	routes := s.routes()
	var mirrors strings.Builder
	for _, host := range s.upstreams() {
		fmt.Fprintf(&mirrors, "  %q:\n    endpoint: [%q]\n", host, s.origin())
		rewrites := s.k3sRewrites(host, routes)
		if len(rewrites) > 0 {
			mirrors.WriteString("    rewrite:\n")
		}
		for _, pattern := range slices.Sorted(maps.Keys(rewrites)) {
			fmt.Fprintf(&mirrors, "      '%s': '%s'\n", pattern, rewrites[pattern])
		}
	}
	if s.plainHTTP() {
		fmt.Fprintf(&mirrors, "  %q:\n    endpoint: [%q]\n", s.Config.Mirror.Host, s.origin())
	}
	s.file("/etc/rancher/k3s/registries.yaml", `# For /etc/rancher/k3s, or /etc/rancher/rke2, on every node.
# A pull that fails falls back to upstream, unless the node runs with --disable-default-registry-endpoint.
mirrors:
%s%s`, mirrors.String(), s.k3sConfigs())
	// k3s does not rewrite pulls from the mirror's own host.
	maps.DeleteFunc(routes, func(asked, _ string) bool { return strings.HasPrefix(asked, s.Config.Mirror.Host+"/") })
	s.checkRoutes("k3s", routes)
	return nil
}

// k3sRewrites maps paths. k3s tries the patterns in no fixed order, so they must not overlap: where one repository
// of a host is renamed, each gets a pattern of its own.
func (s *site) k3sRewrites(host string, routes map[string]string) map[string]string {
	pathOf := func(place string) string { return strings.TrimPrefix(place, s.Config.Mirror.Host+"/") }
	exactly := func(repository string) string { return "^" + regexp.QuoteMeta(repository) + "$" }
	rewrites := map[string]string{}
	for asked, place := range routes {
		if repository, found := strings.CutPrefix(asked, host+"/"); found {
			rewrites[exactly(repository)] = pathOf(place)
		}
	}
	folder := pathOf(routes[host] + "/")
	if len(rewrites) == 0 && folder != "" {
		return map[string]string{"^(.*)$": folder + "$1"}
	}
	for _, image := range s.sources {
		for _, repository := range s.Config.Repositories(image) {
			asked := strings.TrimPrefix(s.under(repository), routes[host]+"/")
			keepsPath := image.Source.Host == host && image.Source.Repository == asked
			standsIn := s.isStandIn(image) && kubernetes.IsRegistry(host)
			if folder != "" && (keepsPath || standsIn) {
				pattern := strings.Replace(exactly(asked), `\*`, "(.*)", 1) // a namespace has a star
				rewrites[pattern] = folder + strings.Replace(asked, "*", "${1}", 1)
			}
		}
	}
	return rewrites
}

func (s *site) k3sConfigs() string {
	const auth = "    # If the mirror has a password, add it here:\n    # auth: {username: NAME, password: PASSWORD}\n"
	var tls string
	const folder = "/etc/rancher/k3s/mirror"
	files := s.copyCertificates(folder, folder)
	if files.ca != "" {
		tls = fmt.Sprintf("      ca_file: %q\n", files.ca)
	}
	if files.cert != "" {
		tls += fmt.Sprintf("      cert_file: %q\n      key_file: %q\n", files.cert, files.key)
	}
	if tls != "" {
		tls = "    tls:\n" + tls
	}
	return fmt.Sprintf("configs:\n  %q:\n%s%s", s.Config.Mirror.Host, auth, tls)
}
