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

const certsFolder = "/etc/containerd/certs.d"

// containerdPause is each release line's own sandbox image.
var containerdPause = map[string]string{"1.6": "3.6", "1.7": "3.8", "2.0": "3.10", "2.1": "3.10", "2.2": "3.10.1", "2.3": "3.10.2"}

var releaseLine = regexp.MustCompile(`^v?([12]\.\d+)(\.|$)`)

func (s *site) containerd() error {
	var line string
	if match := releaseLine.FindStringSubmatch(s.RuntimeVersion); match != nil {
		line = match[1]
	} else if s.RuntimeVersion != "" {
		return fmt.Errorf("--runtime-version %q: write containerd's version like 1.7 or 2.1.4", s.RuntimeVersion)
	}
	s.hostFiles(certsFolder, s.upstreams())
	version, plugin, sandbox := 2, "io.containerd.grpc.v1.cri", "[plugins.%q]\n  sandbox_image = %q\n"
	if strings.HasPrefix(line, "2.") {
		version, plugin, sandbox = 3, "io.containerd.cri.v1.images", "[plugins.%q.pinned_images]\n  sandbox = %q\n"
	}
	var pinned string
	if pause := s.pause("containerd"); pause != "" {
		pinned = fmt.Sprintf(sandbox, plugin, pause)
	}
	s.file("/etc/containerd/config.toml", "# Merge into the existing file, and restart containerd.\nversion = %d\n%s[plugins.%q.registry]\n  config_path = %q\n",
		version, pinned, plugin, certsFolder)
	s.checkRoutes("containerd", s.hostRoutes())
	if s.release.Version != "" {
		s.need("containerd", s.release.Images(false)...)
	}
	s.checkOwnPause(line)
	return nil
}

func (s *site) checkOwnPause(line string) {
	var lacking []string
	for _, known := range slices.Sorted(maps.Keys(containerdPause)) {
		if name := "pause:" + containerdPause[known]; known == cmp.Or(line, known) && !s.has(name) {
			lacking = append(lacking, name+" in "+known)
		}
	}
	if len(lacking) > 0 {
		s.warn("containerd's own sandbox image is not in %s (%s): set the sandbox image as printed, or add that tag", s.Config.File, strings.Join(lacking, ", "))
	}
	if line != "" && containerdPause[line] == "" {
		s.warn("the default pause tag of containerd %s is not known: set the sandbox image as printed", line)
	}
}

func (s *site) needsOwnHostFile() bool {
	return s.plainHTTP() || s.registry().CA+s.registry().ClientCert != ""
}

// hostFiles makes the mirror the server too: containerd would otherwise fall back to upstream.
func (s *site) hostFiles(folder string, upstreams []string) {
	origin, keys := "https://"+s.Config.Mirror.Host, "capabilities = [\"pull\", \"resolve\"]\n"
	if s.plainHTTP() {
		origin = "http://" + s.Config.Mirror.Host
	}
	var advice string
	if r := s.registry(); r.CA+r.ClientCert != "" {
		if advice = "# Copy the certificate files to the same paths on the node.\n"; r.CA != "" {
			keys += fmt.Sprintf("ca = %q\n", r.CA)
		}
		if r.ClientCert != "" {
			keys += fmt.Sprintf("client = [[%q, %q]]\n", r.ClientCert, r.ClientKey)
		}
	}
	write := func(host, about, address, keys string) {
		s.file(path.Join(folder, host, "hosts.toml"), "# %s\n%sserver = %q\n%s\n[host.%[3]q]\n%[5]s", about, advice, address, keys, indent(2, keys))
	}
	for _, host := range upstreams {
		write(host, "Every pull from "+host+" goes to the mirror, with no fallback.", origin+path.Join("/v2", s.Config.Mirror.Prefix), keys+"override_path = true\n")
	}
	if s.needsOwnHostFile() {
		write(s.Config.Mirror.Host, "For pulls that name the mirror itself.", origin, keys)
	}
}
