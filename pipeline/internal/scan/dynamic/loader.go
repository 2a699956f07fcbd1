package dynamic

import (
	"bytes"
	"regexp"
	"strings"
)

// Loader is what was compiled into a dynamic loader. It differs by distribution
// and architecture, so it is read from the loader's own bytes.
type Loader struct {
	Musl bool
	// Config is glibc's ld.so.cache, or musl's /etc/ld-musl-ARCH.path.
	Config string
	// Folders are glibc's default folders, in order.
	Folders []string
}

const (
	// maxLoaderBytes is several times the size of either loader without its debugging data.
	maxLoaderBytes    = 2 << 20
	maxDefaultFolders = 16
)

var (
	muslConfig    = regexp.MustCompile(`/etc/ld-musl-[a-z0-9_-]{1,32}\.path`)
	libraryFolder = regexp.MustCompile(`^(/[\w.+-]+)*/lib[\w.+-]*(/[\w.+-]+)*/$`)
)

// loader recognises glibc's and musl's loaders, and gives nil for any other file.
func (c *Collector) loader(info *Info) *Loader {
	if len(info.Needed) > 0 || info.Interpreter != "" {
		return nil
	}
	data := c.readUpTo(span{0, maxLoaderBytes})
	if strings.HasPrefix(info.Soname, "ld") && len(info.Defines) > 0 {
		return glibcLoader(data)
	}
	if config := muslConfig.Find(data); config != nil {
		return &Loader{Musl: true, Config: string(config)}
	}
	return nil
}

// glibcLoader looks among the file's strings. The default folders stand one
// after the other, and each ends in a slash.
func glibcLoader(data []byte) *Loader {
	var loader Loader
	var run []string
	for text := range bytes.SplitSeq(data, []byte{0}) {
		text = text[len(bytes.TrimRightFunc(text, isPrintable)):] // other data may stand right before a string
		if len(text) == 0 || text[0] != '/' || len(text) > 1024 {
			run = nil
			continue
		}
		if bytes.HasSuffix(text, []byte("/ld.so.cache")) {
			loader.Config = string(text)
		}
		if !libraryFolder.Match(text) || len(run) == maxDefaultFolders {
			run = nil
			continue
		}
		run = append(run, string(text[:len(text)-1]))
		if len(run) > len(loader.Folders) {
			loader.Folders = run
		}
	}
	if loader.Config == "" || loader.Folders == nil {
		return nil
	}
	return &loader
}

func isPrintable(r rune) bool { return r >= ' ' && r <= '~' }
