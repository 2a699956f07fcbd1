package config

import (
	"cmp"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/platforms"
)

// Patch repairs an image without a Dockerfile. Its texts may use {tag}, {version}, {arch}, {variant} and {machine}.
type Patch struct {
	Base  *PatchBase  `yaml:"base" doc:"The image's base, whose layers are swapped for the right platform's."`
	Files []PatchFile `yaml:"files" doc:"Paths in the image, each with go, remove, or where its content comes from."`
}

// PatchBase names the base that an image has, and the one that it gets.
type PatchBase struct {
	From string `yaml:"from" doc:"The base that the image was built on." short:"true" required:"true"`
	To   string `yaml:"to" doc:"The base that takes its place. Default: the same."`
}

// PatchFile is one file to replace, add or remove. Just one of Remove, Go, Image, URL and File is set.
type PatchFile struct {
	// Target is the path in the image.
	Target string `yaml:"-"`
	Remove bool   `yaml:"-"`

	Go     *PatchGo   `yaml:"go" doc:"Build the Go program again, from its own build info."`
	Image  string     `yaml:"image" doc:"An image that has the file for the right platform."`
	URL    string     `yaml:"url" doc:"The address of the file, or of a tar or zip archive. It needs sha256."`
	File   string     `yaml:"file" doc:"A local file, or a tar or zip archive."`
	Path   string     `yaml:"path" doc:"The file's path in that image or archive. Default for an image: the same path."`
	SHA256 []Checksum `yaml:"sha256" doc:"The checksum of the url or file: one, or one under each platform's name."`
	Add    bool       `yaml:"add" doc:"The image need not have this path. Libraries and interpreters never need to."`
}

// PatchGo overrides what a Go program's build info says.
type PatchGo struct {
	Source    string `yaml:"source" doc:"The program's git repository, with an optional #ref."`
	Toolchain string `yaml:"toolchain" doc:"The Go image. {go} is the program's Go version. Default golang:{go}."`
	LDFlags   string `yaml:"ldflags" doc:"Linker flags in place of the recorded ones. May use {commit}."`
}

// Checksum is a SHA-256 in hexadecimal, for one platform or, with a zero Platform, for all.
type Checksum struct {
	Platform platforms.Platform
	Hex      string
}

// machines has what `uname -m` prints, where that is not Go's name for the architecture.
var machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "loong64": "loongarch64"}

// For fills in the placeholders, and keeps only the platform's own checksums.
func (p *Patch) For(tag string, platform platforms.Platform) *Patch {
	platform = platform.Normal()
	machine := cmp.Or(machines[platform.Architecture], platform.Architecture)
	if platform.Architecture == "arm" {
		machine = "arm" + platform.Variant + "l"
	}
	names := strings.NewReplacer("{arch}", platform.Architecture, "{variant}", platform.Variant, "{machine}", machine)
	fill := func(text string) string { return names.Replace(expandTag(text, tag)) }
	filled := &Patch{}
	if p.Base != nil {
		filled.Base = &PatchBase{From: fill(p.Base.From), To: fill(p.Base.To)}
	}
	for _, f := range p.Files {
		f.Target, f.Path = fill(f.Target), fill(f.Path)
		f.Image, f.URL, f.File = fill(f.Image), fill(f.URL), fill(f.File)
		if f.Go != nil {
			f.Go = &PatchGo{Source: fill(f.Go.Source), Toolchain: fill(f.Go.Toolchain), LDFlags: fill(f.Go.LDFlags)}
		}
		f.SHA256 = filter.Without(f.SHA256, func(c Checksum) bool {
			return c.Platform != platforms.Platform{} && !platform.Is(c.Platform)
		})
		filled.Files = append(filled.Files, f)
	}
	return filled
}

// patchFiles reads a patch's files and sorts them, so that their order in images.yaml changes nothing.
func (d *decoder) patchFiles(n *document.Node, key string) (files []PatchFile) {
	for _, p := range d.pairs(n, key) {
		target, _ := d.text(p.Key, key)
		file := PatchFile{Target: path.Clean(target)}
		switch {
		case !path.IsAbs(target) || file.Target == "/" || strings.Contains(target, "/.wh."):
			d.fail(p.Key, "%s: %q is not a file's path in the image: write it like /usr/bin/app", key, target)
		case slices.ContainsFunc(files, func(f PatchFile) bool { return f.Target == file.Target }):
			d.fail(p.Key, "%s: %s is repeated", key, file.Target)
		case p.Value.Kind == document.Mapping:
			d.decodeStruct(p.Value, reflect.ValueOf(&file).Elem(), target)
		default:
			d.patchWord(p.Value, &file)
		}
		files = append(files, file)
	}
	slices.SortFunc(files, func(a, b PatchFile) int { return strings.Compare(a.Target, b.Target) })
	return files
}

func (d *decoder) patchWord(n *document.Node, file *PatchFile) {
	switch word, ok := d.text(n, file.Target); {
	case word == "go":
		file.Go = &PatchGo{}
	case word == "remove":
		file.Remove = true
	case ok:
		d.fail(n, "%s: write go, remove, or a map such as {image: IMAGE}, {file: FILE} or {url: URL, sha256: SUM}",
			file.Target)
	}
}

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (d *decoder) checksums(n *document.Node, key string) (sums []Checksum) {
	add := func(platform platforms.Platform, value *document.Node) {
		text, ok := d.text(value, key)
		hex := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
		if ok && !sha256Pattern.MatchString(hex) {
			d.fail(value, "%s: %q is not 64 hexadecimal digits, as sha256sum prints them", key, text)
		}
		sums = append(sums, Checksum{platform, hex})
	}
	if n.Kind == document.Mapping {
		d.byPlatform(n, key, add)
	} else {
		add(platforms.Platform{}, n)
	}
	return sums
}

var (
	placeholder       = regexp.MustCompile(`\{\w+\}`)
	patchPlaceholders = []string{"{tag}", "{version}", "{arch}", "{variant}", "{machine}"}
)

func (s section) checkPlaceholders(key, text string, more ...string) {
	known := slices.Concat(patchPlaceholders, more)
	for _, used := range placeholder.FindAllString(text, -1) {
		if !slices.Contains(known, used) {
			s.reject(key, "%s: %s is not one of %s", key, used, strings.Join(known, ", "))
		}
	}
}

func (s section) checkImage(key, text string, more ...string) {
	s.checkPlaceholders(key, text, more...)
	if _, err := ParseReference(placeholder.ReplaceAllString(text, "1")); text != "" && err != nil {
		s.reject(key, "%s: %v", key, err)
	}
}

func (p *Patch) finish(s section) {
	if !s.has("base") && !s.has("files") {
		s.reject("", "patch needs base or files")
	}
}

func (b *PatchBase) finish(s section) {
	s.checkImage("from", b.From)
	s.checkImage("to", b.To)
	if strings.Contains(b.From, "{arch}") || strings.Contains(b.From, "{machine}") {
		s.reject("from", "the base that the image has is another platform's: "+
			"name it in full as from, and use {arch} only in to")
	}
	b.To = cmp.Or(b.To, b.From)
}

func (f *PatchFile) finish(s section) {
	sources := filter.Where([]string{"go", "image", "url", "file"}, s.has)
	if len(sources) != 1 {
		s.reject("", "%s needs just one of go, image, url and file; with no settings, write `%[1]s: go`", f.Target)
		return
	}
	foreign := map[string][]string{"go": {"path", "sha256", "add"}, "image": {"sha256"}}
	s.forbid("does not apply to "+sources[0], foreign[sources[0]]...)
	if s.has("url") && !s.has("sha256") {
		s.reject("url", "url needs sha256, such as `sha256: {linux/arm64: SUM}`")
	}
	s.checkImage("image", f.Image)
	s.checkURL("url", placeholder.ReplaceAllString(f.URL, "1"))
	s.checkPlaceholders("url", f.URL)
	s.checkPlaceholders("file", f.File)
	s.checkPlaceholders("path", f.Path)
	f.File = s.path(f.File)
}

func (g *PatchGo) finish(s section) {
	s.checkImage("toolchain", g.Toolchain, "{go}")
	s.checkPlaceholders("source", g.Source)
	s.checkPlaceholders("ldflags", g.LDFlags, "{commit}")
	if strings.HasPrefix(g.Source, "#") {
		s.reject("source", "source needs the repository before the #")
	}
	g.Source = s.pathOrURL(g.Source)
}
