package clients

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	certsFolder = "/etc/containerd/certs.d"
	// plugin2 and plugin3 have the settings for images, in a config of version 2 and in one of version 3 or later.
	plugin2 = "io.containerd.grpc.v1.cri"
	plugin3 = "io.containerd.cri.v1.images"
)

// containerdPause is each release line's own sandbox image.
var containerdPause = map[string]string{
	"1.6": "3.6", "1.7": "3.8", "2.0": "3.10", "2.1": "3.10", "2.2": "3.10.1", "2.3": "3.10.2", "2.4": "3.10.2",
}

var releaseLine = regexp.MustCompile(`^v?([12]\.\d+)(\.|$)`)

func (s *site) containerd() error {
	var line string
	if match := releaseLine.FindStringSubmatch(s.RuntimeVersion); match != nil {
		line = match[1]
	} else if s.RuntimeVersion != "" {
		return fmt.Errorf("--runtime-version %q: write containerd's version like 1.7 or 2.1.4", s.RuntimeVersion)
	}
	s.hostFiles(certsFolder, s.upstreams())
	s.file("/etc/containerd/config.toml", "# Merge into the existing file, and restart containerd.\n%s",
		s.containerdConfig(line))
	pause := s.pause("containerd")
	s.Files[len(s.Files)-1].Merge = func(existing []byte) ([]byte, []string, error) {
		return mergeContainerd(existing, pause)
	}
	s.checkRoutes("containerd", s.hostRoutes())
	if s.release.Version != "" {
		s.need("containerd", s.release.Images(false)...)
	}
	if pause != "" {
		s.checkOwnPause(line)
	}
	return nil
}

// containerdConfig gives both spellings where the release line is not known: each config version ignores the other's.
func (s *site) containerdConfig(line string) string {
	pause := s.pause("containerd")
	keys := func(plugin, sandboxFormat string) string {
		registry := fmt.Sprintf("[plugins.%q.registry]\n  config_path = %q\n", plugin, certsFolder)
		if pause == "" {
			return registry
		}
		return fmt.Sprintf(sandboxFormat, plugin, pause) + registry
	}
	version2 := keys(plugin2, "[plugins.%q]\n  sandbox_image = %q\n")
	version3 := keys(plugin3, "[plugins.%q.pinned_images]\n  sandbox = %q\n")
	const authHeading = "\n# If the mirror has a password, add this, and let only root read the file:\n"
	switch {
	case strings.HasPrefix(line, "1."):
		return "version = 2\n" + version2 + authHeading + s.containerdAuth(plugin2)
	case strings.HasPrefix(line, "2."):
		return "version = 3\n" + version3 + authHeading + s.containerdAuth(plugin3)
	}
	return "version = 2 # an existing file keeps its own\n" +
		"\n# For a file of version 2, as containerd 1 writes it.\n" + version2 +
		"\n# For a file of version 3 or later, as containerd 2 writes it.\n" + version3 +
		authHeading + s.containerdAuth(plugin2) +
		"# In a file of version 3 or later, the plugin is " + plugin3 + ".\n"
}

// containerdAuth is the mirror's password, as a comment to fill in. containerd looks credentials up by the host that it
// calls, which is the mirror's.
func (s *site) containerdAuth(plugin string) string {
	return fmt.Sprintf("#   [plugins.%q.registry.configs.%q.auth]\n"+
		"#     username = \"NAME\"\n#     password = \"PASSWORD\"\n", plugin, s.Config.Mirror.Host)
}

func (s *site) checkOwnPause(line string) {
	var lacking []string
	for _, known := range slices.Sorted(maps.Keys(containerdPause)) {
		if name := "pause:" + containerdPause[known]; known == cmp.Or(line, known) && !s.hasKubernetes(name) {
			lacking = append(lacking, name+" in "+known)
		}
	}
	if len(lacking) > 0 {
		s.warn("containerd's own sandbox image is not in %s (%s): keep the one that this config.toml sets, or %s",
			s.Config.File, strings.Join(lacking, ", "), s.outside("add that tag"))
	}
	if line != "" && containerdPause[line] == "" {
		s.warn("the default pause tag of containerd %s is not known: keep the one that this config.toml sets", line)
	}
}

func (s *site) needsOwnHostFile() bool { return s.plainHTTP() || s.hasCertificates() }

// hostFiles writes each hosts.toml. The mirror is the server too: containerd would otherwise fall back to upstream.
func (s *site) hostFiles(folder string, upstreams []string) {
	origin := s.origin()
	keys := "capabilities = [\"pull\", \"resolve\"]\n"
	host := s.Config.Mirror.Host
	files := s.copyCertificates(path.Join(folder, host), path.Join(certsFolder, host))
	if files.ca != "" {
		keys += fmt.Sprintf("ca = %q\n", files.ca)
	}
	if files.cert != "" {
		keys += fmt.Sprintf("client = [[%q, %q]]\n", files.cert, files.key)
	}
	write := func(host, about, address, keys string) {
		s.file(path.Join(folder, host, "hosts.toml"), "# %s\nserver = %q\n%s\n[host.%[2]q]\n%[4]s",
			about, address, keys, indent(2, keys))
	}
	routes := s.hostRoutes()
	for _, host := range upstreams {
		write(host, "Every pull from "+host+" goes to the mirror, with no fallback.",
			origin+"/v2"+strings.TrimPrefix(routes[host], s.Config.Mirror.Host), keys+"override_path = true\n")
	}
	if s.needsOwnHostFile() {
		write(s.Config.Mirror.Host, "For pulls that name the mirror itself.", origin, keys)
	}
}
