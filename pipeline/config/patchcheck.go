package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

var (
	placeholder       = regexp.MustCompile(`\{\w+\}`)
	patchPlaceholders = []string{"{tag}", "{version}", "{arch}", "{variant}", "{machine}"}
)

func (d *decoder) checkPlaceholders(line int, key, text string, more ...string) {
	known := slices.Concat(patchPlaceholders, more)
	for _, used := range placeholder.FindAllString(text, -1) {
		if !slices.Contains(known, used) {
			d.failAt(line, "%s: %s is not one of %s", key, used, strings.Join(known, ", "))
		}
	}
}

func (s section) checkImage(key, text string, more ...string) {
	s.checkPlaceholders(s.lines[key], key, text, more...)
	if _, err := ParseReference(placeholder.ReplaceAllString(text, "1")); text != "" && err != nil {
		s.reject(key, "%s: %v", key, err)
	}
}

func (i *Image) checkPatch(s section) {
	switch {
	case !s.has("patch"):
	case i.Verbatim():
		s.reject("patch", "patch %s", changesACopy)
	case i.Strategy != Auto:
		s.reject("patch", "strategy %s never applies a patch: remove one of the two", i.Strategy)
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
	sources := slices.DeleteFunc([]string{"go", "image", "url", "file"}, func(key string) bool { return !s.has(key) })
	if len(sources) != 1 {
		s.reject("", "%s needs just one of go, image, url and file; with no settings, write `%[1]s: go`", f.Target)
		return
	}
	foreign := map[string][]string{"go": {"path", "sha256", "add"}, "image": {"sha256"}}
	for _, key := range foreign[sources[0]] {
		if s.has(key) {
			s.reject(key, "%s does not apply to %s", key, sources[0])
		}
	}
	if s.has("url") && !s.has("sha256") {
		s.reject("url", "url needs sha256, such as `sha256: {linux/arm64: SUM}`")
	}
	s.checkImage("image", f.Image)
	s.checkURL("url", placeholder.ReplaceAllString(f.URL, "1"))
	s.checkPlaceholders(s.lines["url"], "url", f.URL)
	s.checkPlaceholders(s.lines["file"], "file", f.File)
	s.checkPlaceholders(s.lines["path"], "path", f.Path)
	f.File = s.path(f.File)
}

func (g *PatchGo) finish(s section) {
	s.checkImage("toolchain", g.Toolchain, "{go}")
	s.checkPlaceholders(s.lines["source"], "source", g.Source)
	s.checkPlaceholders(s.lines["ldflags"], "ldflags", g.LDFlags, "{commit}")
	if strings.HasPrefix(g.Source, "#") {
		s.reject("source", "source needs the repository before the #")
	}
	g.Source = s.pathOrURL(g.Source)
}
