// Package portable rewrites paths for locks, labels and reports. Those are read on
// other machines, so a path in them starts at the config's folder, as it was typed.
package portable

import (
	"net/url"
	"path/filepath"
	"strconv"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/pipeline/config"
)

// Paths converts between absolute paths and those that start at a config's folder.
type Paths struct {
	// ConfigFile is "" for a config that is no file.
	ConfigFile string
}

func (p Paths) folder() string {
	dir, _ := filepath.Abs(filepath.Dir(p.ConfigFile))
	return dir
}

// Path makes an absolute path relative, and leaves any other text as it is.
func (p Paths) Path(path string) string {
	if p.ConfigFile == "" || !filepath.IsAbs(path) {
		return path
	}
	relative, err := filepath.Rel(p.folder(), path)
	if err != nil {
		return path
	}
	if filepath.IsLocal(relative) {
		relative = "./" + relative
	}
	return filepath.ToSlash(relative)
}

// Ref is Path for a reference to a layout or an archive.
func (p Paths) Ref(ref config.Reference) config.Reference {
	ref.Layout, ref.Archive = p.Path(ref.Layout), p.Path(ref.Archive)
	return ref
}

// Mirror is Path for a folder mirror.
func (p Paths) Mirror(mirror config.Mirror) config.Mirror {
	mirror.Layout = p.Path(mirror.Layout)
	return mirror
}

// Image is Ref for a reference that is still text, such as a recipe's base.
func (p Paths) Image(text string) string {
	if ref, err := config.ParseReference(text); err == nil && ref.Host == "" {
		return p.Ref(ref).String()
	}
	return text
}

// Absolute undoes Ref.
func (p Paths) Absolute(ref config.Reference) config.Reference {
	for _, path := range []*string{&ref.Layout, &ref.Archive} {
		if *path != "" && *path != "-" && !filepath.IsAbs(*path) {
			*path = filepath.Join(p.folder(), *path)
		}
	}
	return ref
}

// Patch lists a patch's settings as rows of text, each led by its key. Locks keep their hash.
func (p Paths) Patch(patch *config.Patch) (rows [][]string) {
	if patch == nil {
		return nil
	}
	if base := patch.Base; base != nil {
		rows = append(rows, []string{"patch-base", base.From, base.To})
	}
	for _, f := range patch.Files {
		rows = append(rows, []string{
			"patch-file", f.Target, f.Image, hashed(f.URL), p.Path(f.File), f.Path,
			strconv.FormatBool(f.Remove), strconv.FormatBool(f.Add),
		})
		for _, sum := range f.SHA256 {
			rows = append(rows, []string{"patch-sha256", sum.Platform.String(), sum.Hex})
		}
		if f.Go != nil {
			rows = append(rows, []string{"patch-go", p.Path(hashed(f.Go.Source)), f.Go.Toolchain, f.Go.LDFlags})
		}
	}
	return rows
}

// hashed is an address as locks have always hashed it: without its secrets if it is a URL with a host, and else whole.
func hashed(address string) string {
	if u, err := url.Parse(address); err != nil || u.Host == "" {
		return address
	}
	return redact.URL(address)
}
