package pipeline

import (
	"path/filepath"

	"github.com/fixarch/fixarch/pipeline/config"
)

// Locks, labels and reports are read on other machines, so paths in them start
// at the config's folder, as they were typed.

func (r *run) folder() string {
	dir, _ := filepath.Abs(filepath.Dir(r.config.File))
	return dir
}

func (r *run) portablePath(path string) string {
	relative, err := filepath.Rel(r.folder(), path)
	if r.config.File == "" || !filepath.IsAbs(path) || err != nil {
		return path
	}
	if filepath.IsLocal(relative) {
		relative = "./" + relative
	}
	return filepath.ToSlash(relative)
}

func (r *run) portable(ref config.Reference) config.Reference {
	ref.Layout, ref.Archive = r.portablePath(ref.Layout), r.portablePath(ref.Archive)
	return ref
}

// portableImage is portable for a recipe's base or toolchain.
func (r *run) portableImage(text string) string {
	if ref, err := config.ParseReference(text); err == nil && ref.Host == "" {
		return r.portable(ref).String()
	}
	return text
}

func (r *run) absolute(ref config.Reference) config.Reference {
	for _, path := range []*string{&ref.Layout, &ref.Archive} {
		if *path != "" && *path != "-" && !filepath.IsAbs(*path) {
			*path = filepath.Join(r.folder(), *path)
		}
	}
	return ref
}

// ownFiles are what a run writes, which would otherwise change a build context around them.
func (r *run) ownFiles() (paths []string) {
	for _, path := range []string{r.Lock, r.config.Mirror.Layout, r.CacheDir} {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			paths = append(paths, absolute)
		}
	}
	return paths
}
