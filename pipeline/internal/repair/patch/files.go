package patch

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/repair/gobuild"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// change is what one line of `files` comes to.
type change struct {
	content
	// names are the real paths that it changes: a file, and then its other hard links.
	names []string
	// header has the file's mode, owner and extended attributes.
	header  tar.Header
	folders []entry
}

// content is a file's new bytes, and where they came from.
type content struct {
	saved
	record lock.PatchFile
	// plan is set for a Go program, whose bytes come only from the builder.
	plan *gobuild.Plan
}

// The kinds of change, as a record names them.
const (
	replaced = "replaced"
	added    = "added"
	removed  = "removed"
)

func (c change) entries() []entry {
	first := c.names[0]
	header := c.header
	header.Typeflag = tar.TypeReg
	header.Name, header.Linkname = first, ""
	if c.record.Change == removed {
		header.Name = path.Join(path.Dir(first), ".wh."+path.Base(first))
	}
	entries := append(slices.Clone(c.folders), entry{header, c.name})
	for _, name := range c.names[1:] {
		header.Typeflag = tar.TypeLink
		header.Name, header.Linkname = name, first
		entries = append(entries, entry{Header: header})
	}
	return entries
}

// target is a line of `files`, with what the image has there.
type target struct {
	config.PatchFile
	realPath string
	old      scan.Entry
	exists   bool
	folders  []entry
}

// findTargets shows a mistake in any path before anything is downloaded or built.
func (p Patcher) findTargets(ctx context.Context, v *view) (targets []target, err error) {
	err = v.look(ctx, func(files *scan.FileSystem) error {
		for _, f := range p.Settings.Files {
			if err := checkTarget(files, f); err != nil {
				return fmt.Errorf("%s: %w", f.Target, err)
			}
			t := target{PatchFile: f, realPath: realPath(files, f.Target)}
			t.old, t.exists = files.Stat(f.Target)
			t.folders = foldersAbove(files, t.realPath)
			targets = append(targets, t)
		}
		return nil
	})
	return targets, err
}

func (p Patcher) changes(ctx context.Context, n *image.Node) (changes []change, err error) {
	if len(p.Settings.Files) == 0 {
		return nil, nil
	}
	v, err := p.view(ctx, n)
	if err != nil {
		return nil, err
	}
	targets, err := p.findTargets(ctx, v)
	if err != nil {
		return nil, err
	}
	for _, f := range targets {
		if f.Go != nil && p.isNative(f.old) {
			continue // the program is right, and the fault lies elsewhere
		}
		p.Progress.Step(fmt.Sprintf("patching %s: %s", p.Platform, f.Target))
		c, err := p.change(ctx, v, f)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Target, err)
		}
		if at := slices.IndexFunc(changes, c.overlaps); at >= 0 {
			return nil, fault.Refuse("%s and %s are one file of the image, or one holds the other: name only one",
				changes[at].record.Path, f.Target)
		}
		c.record.Path = f.Target
		changes = append(changes, c)
	}
	return changes, nil
}

func (c change) overlaps(other change) bool {
	return slices.ContainsFunc(c.names, func(a string) bool {
		return slices.ContainsFunc(other.names, func(b string) bool {
			return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
		})
	})
}

var libraryName = regexp.MustCompile(`\.so(\.\d+)*$`)

// checkTarget refuses a path that the image lacks, unless it is plainly meant to be added: it may be misspelt.
func checkTarget(files *scan.FileSystem, f config.PatchFile) error {
	old, exists := files.Stat(f.Target)
	switch {
	case f.Remove && slices.Contains(files.Names(path.Dir(f.Target)), path.Base(f.Target)):
		return nil
	case exists && old.Kind == scan.Regular:
		return nil
	case exists:
		return fault.Refuse("it is not a regular file in the image: name a file")
	case f.Remove || f.Go != nil:
		return fault.Refuse("the image has no such file: check the path")
	case !f.Add && !libraryName.MatchString(f.Target) && !needsInterpreter(files, f.Target):
		return fault.Refuse("the image has no such file: check the path, or write `add: true` to add it")
	}
	for folder := path.Dir(f.Target); folder != "/"; folder = path.Dir(folder) {
		found, ok := files.Stat(folder)
		isBrokenLink := !ok && slices.Contains(files.Names(path.Dir(folder)), path.Base(folder))
		if isBrokenLink || ok && found.Kind != scan.Folder {
			return fault.Refuse("%s is not a folder in the image: check the path", folder)
		}
	}
	return nil
}

func needsInterpreter(files *scan.FileSystem, name string) bool {
	for file := range files.Executables() {
		if words := strings.Fields(file.Code.Interpreter); len(words) > 0 && words[0] == name {
			return true
		}
	}
	return false
}

func (p Patcher) change(ctx context.Context, v *view, f target) (c change, err error) {
	old := member{names: []string{f.realPath}, folders: f.folders}
	if f.exists && !f.Remove {
		if old, err = v.open(ctx, f.old); err != nil {
			return c, err
		}
	}
	c.names, c.folders, c.header = old.names, old.folders, old.header
	switch {
	case f.Remove:
		c.record.Change = removed
		return c, nil
	case f.Go != nil:
		c.content, err = p.planGo(f.PatchFile, old.name, v.image)
	default:
		c.content, err = p.fetch(ctx, f.PatchFile)
	}
	if err != nil {
		return c, err
	}
	c.record.Change = replaced
	switch {
	case !f.exists:
		c.record.Change = added
		c.header.Mode = modeFor(c.name)
	case c.digest == old.digest:
		c.record.Was = lock.Identical
	case p.isNative(f.old) && !libraryName.MatchString(f.realPath): // a library may be replaced for its version
		c.record.Was = lock.Native
	}
	return c, nil
}

func (p Patcher) isNative(file scan.Entry) bool {
	return file.Code != nil && file.Code.Damage == "" && p.isOwn(file.Code.Platform)
}

// modeFor is the mode of an added file. It goes by the content, since its mode on disk differs between checkouts.
func modeFor(name string) int64 {
	head := make([]byte, 4)
	if file, err := os.Open(name); err == nil {
		_, _ = file.Read(head) // a shorter file is no program
		_ = file.Close()
	}
	if string(head) == "\x7fELF" || string(head[:2]) == "#!" {
		return 0o755
	}
	return 0o644
}

// foldersAbove repeats the folders of a real path. Where a layer leaves one out,
// some runtimes reset its owner and mode.
func foldersAbove(files *scan.FileSystem, name string) (folders []entry) {
	for folder := path.Dir(name); folder != "/"; folder = path.Dir(folder) {
		header := tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}
		if found, ok := files.Stat(folder); ok {
			header.Mode = int64(found.Mode)
			header.Uid, header.Gid = int(found.UID), int(found.GID)
		}
		folders = append(folders, entry{Header: header})
	}
	return folders
}
