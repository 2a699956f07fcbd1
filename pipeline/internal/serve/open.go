package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// Archives opens archives for reading.
type Archives interface {
	airgap.Archives
	ViewArchive(name string) (layout.View, error)
}

// Opener turns the paths that a user names into a Mirror.
type Opener struct {
	Archives Archives
	// Signers are who must have signed each archive.
	Signers []attach.Verifier
	// Notice is told what a person should hear of, for as long as the mirror is served.
	Notice func(text string)
}

// Open checks folders and archives, which are listed from the oldest. Its errors are the user's to correct.
func (o Opener) Open(ctx context.Context, paths []string) (*Mirror, error) {
	paths = slices.Compact(filter.Map(paths, wholePath))
	var opened, archives sources
	for i, path := range paths {
		view, err := o.open(ctx, path, opened, paths[i+1:])
		if err != nil {
			return nil, err
		}
		opened = append(opened, view)
		if !isFolder(path) {
			archives = append(archives, view)
		}
	}
	if len(archives) > 1 && len(archives) == len(opened) {
		opened = append(opened, joinSignatures(archives))
	}
	return newMirror(opened, o.Notice), nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// wholePath is the same for all parts of an archive.
func wholePath(path string) string {
	path = filepath.Clean(strings.TrimPrefix(path, "oci:"))
	if whole, split := parts.Whole(path); split {
		if _, beside := parts.Beside(whole); !beside {
			return whole
		}
		return whole + parts.ListSuffix
	}
	return path
}

func (o Opener) open(ctx context.Context, path string, earlier sources, later []string) (layout.View, error) {
	if isFolder(path) {
		return o.openFolder(path)
	}
	info, err := os.Stat(path)
	if path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s cannot be read in place: save the archive in a file, and name that", path)
	}
	_, split := parts.Whole(path)
	_, lacksList := parts.MissingList(path)
	if errors.Is(err, fs.ErrNotExist) && !split && !lacksList {
		return nil, fmt.Errorf("%s does not exist: name a folder mirror, or an archive from `fixarch export`", path)
	}
	o.Notice("checking " + path)
	whole, err := airgap.CheckWhole(ctx, path, o.Archives, o.Signers)
	if err != nil {
		return nil, err
	}
	if err := checkBase(path, whole, earlier, later); err != nil {
		return nil, err
	}
	return o.Archives.ViewArchive(path)
}

func (o Opener) openFolder(dir string) (layout.View, error) {
	if len(o.Signers) > 0 {
		return nil, fmt.Errorf("--archive-key checks archives, and %s is a folder: check it with `fixarch verify`", dir)
	}
	view := layout.ViewFolder(dir)
	_, err := view.Names()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a folder mirror, since it has no index.json: publish to oci:%s first, "+
			"or name the archives in it", dir, dir)
	}
	return view, err
}

// checkBase fails for an update that does not come after what it builds on.
func checkBase(path string, update airgap.Whole, earlier sources, later []string) error {
	isBase := func(other string) bool {
		return strings.TrimSuffix(filepath.Base(other), parts.ListSuffix) == update.BuildsOn
	}
	// Exports that all have one name, each in a folder of its own, tell nothing by it.
	if at := slices.IndexFunc(later, isBase); at >= 0 && !isBase(path) {
		return fmt.Errorf("%s is an update of %s: name the archives from the oldest to the newest", path, later[at])
	}
	missing := filter.Without(update.Needs, earlier.has)
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%s is an update of %s, and needs %s that nothing before it has, such as %s: "+
		"name the earlier archives too, from the oldest to the newest",
		path, update.BuildsOn, text.Plural(len(missing), "layer"), missing[0])
}

func (s sources) has(d digest.Digest) bool {
	content, err := s.open(d)
	if err != nil {
		return false
	}
	_ = content.Close()
	return true
}
