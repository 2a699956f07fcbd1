// Package scaffold writes the text of images.yaml for the init command: a new file with comments, or more entries
// at the end of an existing one.
package scaffold

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/syncfile"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// SchemaFile is where a new file tells editors to find its schema: beside it.
const SchemaFile = "images.schema.json"

// Request says what the file should hold. Its paths start at the working folder.
type Request struct {
	File             string
	Mirror, Upstream config.Mirror
	Key              string
	// CA and PlainHTTP say how the mirror's host is reached.
	CA                string
	PlainHTTP         bool
	Flatten, KeepHost bool
	Platforms         config.Platforms
	Releases          []kubernetes.Release
	Images            []config.Reference

	// mirrorAsTyped is a mirror with variables, and lookupEnv gives their values. Nothing else in a new file has any.
	mirrorAsTyped string
	lookupEnv     func(string) (string, bool)
}

// Result is a whole file.
type Result struct {
	Content []byte
	Added   int
	// Notes report images that are left out or renamed, and the settings that they get or lack.
	Notes []string
}

// New makes a file that publishes as it is.
func New(r Request) (Result, error) {
	e := &entries{Request: r, owners: map[string]config.Reference{}, filePlatforms: r.newFilePlatforms()}
	if err := e.addAll(); err != nil {
		return Result{}, err
	}
	images := `# A recipe lets fixarch rebuild an image that relabelling cannot repair, and adds
# the other names under which clients ask for the image.
images:
` + e.indented("  ")
	return e.result([]string{
		r.header(), r.naming(), platformSection(e.filePlatforms), r.signingSection(), r.accessSection(), images,
	})
}

// result joins the sections of a new file, and checks that it loads.
func (e *entries) result(sections []string) (Result, error) {
	sections = slices.DeleteFunc(sections, func(section string) bool { return section == "" })
	content := []byte(strings.Join(sections, "\n"))
	_, err := config.Read(bytes.NewReader(content), e.File, e.lookupEnv)
	return Result{content, e.added, e.notes}, err
}

func (r Request) header() string {
	return `# yaml-language-server: $schema=` + SchemaFile + `
# "fixarch plan" shows what this file would do, and "fixarch publish" does it.
version: 1

# Where the images go: host[/prefix], or oci:DIR for a folder.
mirror: ` + r.mirrorValue() + "\n"
}

func (r Request) naming() string {
	switch {
	case r.Flatten:
		return "# Keep only the last path element of each name.\nflatten: true\n"
	case r.KeepHost:
		return "# Start each name with its source's host.\nkeep-host: true\n"
	}
	return ""
}

func (r Request) signingSection() string {
	if r.Key == "" {
		return "# To sign the mirror, run \"fixarch keygen\" and turn this on.\n# signing:\n#   key: cosign.key\n"
	}
	return "# Each index, and every platform in it, is signed with this key.\n" +
		"signing:\n  key: " + scalar(r.fromFile(r.Key)) + "\n"
}

func (r Request) accessSection() string {
	if r.CA == "" && !r.PlainHTTP {
		return ""
	}
	access := config.Registry{Host: r.Mirror.Host, CA: r.CA, PlainHTTP: r.PlainHTTP}
	return r.registrySection(&syncfile.Translation{Registries: []config.Registry{access}})
}

// usualRepository is where a source goes under the mirror if it has no `names`, before any flattening.
func (r Request) usualRepository(source config.Reference) string {
	cfg := config.Config{Mirror: r.Mirror, KeepHost: r.KeepHost}
	return cfg.Repositories(&config.Image{Source: source})[0]
}

// fromFile gives a path as the file must say it, from its own folder.
func (r Request) fromFile(path string) string {
	if path == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	folder, _ := filepath.Abs(filepath.Dir(r.File))
	absolute, _ := filepath.Abs(path)
	if relative, err := filepath.Rel(folder, absolute); err == nil {
		return filepath.ToSlash(relative)
	}
	return absolute
}

// FromSync makes the file that publishes what a regsync or skopeo file did, under the same names.
func FromSync(r Request, t *syncfile.Translation) (Result, error) {
	r.Mirror = t.Mirror
	r.KeepHost = t.KeepHost
	sections := []string{r.header(), r.naming()}
	if r.hasPlatforms() {
		sections = append(sections, platformSection(r.Platforms))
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
	narrowing := patternKeys(image.Repositories.Match, image.Repositories.Exclude)
	if len(narrowing) > 0 {
		lines = append(lines, "repositories: {"+strings.Join(narrowing, ", ")+"}")
	}
	selector := patternKeys(image.Tags.Match, image.Tags.Exclude)
	if image.Tags.Semver != "" {
		selector = slices.Insert(selector, 0, "semver: "+quoted(image.Tags.Semver))
	}
	if len(selector) > 0 {
		lines = append(lines, "tags: {"+strings.Join(selector, ", ")+"}")
	} else if len(image.Tags.List) > 0 {
		lines = append(lines, "tags: "+list(image.Tags.List, quoted))
	}
	if !slices.Equal(image.Names, []string{r.usualRepository(image.Source)}) {
		lines = append(lines, "names: "+list(image.Names, scalar))
	}
	if len(image.Platforms.IfPresent) > 0 && !image.Verbatim() {
		lines = append(lines, "platforms: "+platformList(image.Platforms))
	}
	return lines
}

func patternKeys(match, exclude []string) (keys []string) {
	if len(match) > 0 {
		keys = append(keys, "match: "+list(match, quoted))
	}
	if len(exclude) > 0 {
		keys = append(keys, "exclude: "+list(exclude, quoted))
	}
	return keys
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
		if registry.ChunkSize > 0 {
			set("chunk-size", fmt.Sprint(registry.ChunkSize))
		}
		if len(registry.PullFrom) > 0 {
			set("pull-from", list(registry.PullFrom, func(m config.Mirror) string { return scalar(m.String()) }))
		}
	}
	return "registries:\n" + out.String()
}
