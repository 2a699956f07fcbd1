package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
)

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
