// Package scaffold writes the text of images.yaml for the init command: a new file with comments, or more entries
// at the end of an existing one.
package scaffold

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

// SchemaFile is where a new file tells editors to find its schema: beside it.
const SchemaFile = "images.schema.json"

// Request says what the file should hold. Its paths start at the working folder.
type Request struct {
	File              string
	Mirror, Upstream  config.Mirror
	Key               string
	Flatten, KeepHost bool
	Platforms         config.Platforms
	Releases          []kubernetes.Release
	Images            []config.Reference
}

// Result is a whole file.
type Result struct {
	Content []byte
	Added   int
	// Notes report images that are left out or renamed.
	Notes []string
}

// New makes a file that publishes as it is.
func New(r Request) (Result, error) {
	if !r.hasPlatforms() {
		r.Platforms.Others = true
		r.Platforms.Required = []platforms.Platform{
			{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"},
		}
	}
	e := &entries{Request: r, owners: map[string]config.Reference{}}
	if err := e.addAll(); err != nil {
		return Result{}, err
	}
	images := `# A recipe lets fixarch rebuild an image that relabelling cannot repair, and adds
# the other names under which clients ask for the image.
images:
` + e.indented("  ")
	return e.result([]string{r.header(), r.naming(), r.platformSection(), r.signingSection(), images})
}

// result joins the sections of a new file, and checks that it loads.
func (e *entries) result(sections []string) (Result, error) {
	sections = slices.DeleteFunc(sections, func(section string) bool { return section == "" })
	content := []byte(strings.Join(sections, "\n"))
	_, err := config.Read(bytes.NewReader(content), e.File, func(string) (string, bool) { return "", false })
	return Result{content, e.added, e.notes}, err
}

func (r Request) hasPlatforms() bool { return len(r.Platforms.Required) > 0 || r.Platforms.Others }

func (r Request) header() string {
	mirror := r.Mirror
	mirror.Layout = r.fromFile(mirror.Layout)
	return `# yaml-language-server: $schema=` + SchemaFile + `
# "fixarch plan" shows what this file would do, and "fixarch publish" does it.
version: 1

# Where the images go: host[/prefix], or oci:DIR for a folder.
mirror: ` + scalar(mirror.String()) + "\n"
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

func (r Request) platformSection() string {
	return `# Each platform named here is required, and is rebuilt if it is missing and the
# image has a recipe. "others" keeps the source's other platforms too.
platforms: ` + platformList(r.Platforms) + "\n"
}

func (r Request) signingSection() string {
	if r.Key == "" {
		return "# To sign the mirror, run \"fixarch keygen\" and turn this on.\n# signing:\n#   key: cosign.key\n"
	}
	return "# Each manifest list, and every platform in it, is signed with this key.\n" +
		"signing:\n  key: " + scalar(r.fromFile(r.Key)) + "\n"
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

func platformList(p config.Platforms) string {
	names := filter.Map(p.Required, platforms.Platform.String)
	if p.Others {
		names = append(names, "others")
	}
	return "[" + strings.Join(names, ", ") + "]"
}

func list[T string | config.Mirror](items []T, spell func(T) string) string {
	return "[" + strings.Join(filter.Map(items, spell), ", ") + "]"
}

var (
	plainScalar = regexp.MustCompile(`^[\w./][\w./:@-]*\w$`)
	printable   = regexp.MustCompile(`^[ -~]*$`)
)

// scalar quotes text where YAML or a variable would otherwise change it.
func scalar(text string) string {
	if plainScalar.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return quoted(text)
}

// quoted puts text in quotes. It prefers single ones, in which a regular expression stays readable.
func quoted(text string) string {
	text = strings.ReplaceAll(text, "${", "$${")
	if printable.MatchString(text) {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	escaped, _ := json.Marshal(text) //nolint:errchkjson // a string always encodes
	return string(escaped)
}
