package scaffold

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/syncfile"
	"github.com/fixarch/fixarch/pipeline/config"
)

// FromSync makes the file that publishes what a regsync or skopeo file did, under the same names.
func FromSync(r Request, t *syncfile.Translation) (Result, error) {
	r.Mirror = t.Mirror
	r.KeepHost = t.KeepHost
	sections := []string{r.header(), r.naming()}
	if r.hasPlatforms() {
		sections = append(sections, r.platformSection())
	}
	if !t.Attachments {
		sections = append(sections,
			"# "+t.Tool+" did not copy signatures and attestations. Remove this to carry them.\nattachments: false\n")
	}
	e := &entries{Request: r}
	for _, image := range t.Images {
		e.write(image.Source, r.syncSettings(image))
	}
	sections = append(sections, r.signingSection(), r.registrySection(t), "images:\n"+e.indented("  "))
	return e.result(sections)
}

func (r Request) syncSettings(image config.Image) (lines []string) {
	var selector []string
	if image.Tags.Semver != "" {
		selector = append(selector, "semver: "+quoted(image.Tags.Semver))
	}
	if len(image.Tags.Match) > 0 {
		selector = append(selector, "match: "+list(image.Tags.Match, quoted))
	}
	if len(image.Tags.Exclude) > 0 {
		selector = append(selector, "exclude: "+list(image.Tags.Exclude, quoted))
	}
	if len(selector) > 0 {
		lines = append(lines, "tags: {"+strings.Join(selector, ", ")+"}")
	} else if len(image.Tags.List) > 0 {
		lines = append(lines, "tags: "+list(image.Tags.List, quoted))
	}
	if !slices.Equal(image.Names, []string{r.usualRepository(image.Source)}) {
		lines = append(lines, "names: "+list(image.Names, scalar))
	}
	if len(image.Platforms.Required) > 0 && !image.Verbatim() {
		lines = append(lines, "platforms: "+platformList(image.Platforms))
	}
	return lines
}

func (r Request) registrySection(t *syncfile.Translation) string {
	if len(t.Registries) == 0 {
		return ""
	}
	var out strings.Builder
	set := func(key, value string) { fmt.Fprintf(&out, "    %s: %s\n", key, value) }
	setPath := func(key, path string) {
		if t.Certificates[path] == "" { // those are written beside the file
			path = r.fromFile(path)
		}
		if path != "" {
			set(key, scalar(path))
		}
	}
	for _, registry := range t.Registries {
		fmt.Fprintf(&out, "  - host: %s\n", scalar(registry.Host))
		setPath("ca", registry.CA)
		setPath("client-cert", registry.ClientCert)
		setPath("client-key", registry.ClientKey)
		if registry.PlainHTTP {
			set("plain-http", "true")
		}
		if registry.Concurrency > 0 {
			set("concurrency", fmt.Sprint(registry.Concurrency))
		}
		if len(registry.PullFrom) > 0 {
			set("pull-from", list(registry.PullFrom, func(m config.Mirror) string { return scalar(m.String()) }))
		}
	}
	return "registries:\n" + out.String()
}
