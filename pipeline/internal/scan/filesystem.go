package scan

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// mostLinks is Linux's own bound on the symlinks in one lookup.
const mostLinks = 40

// FileSystem is the merged view of an image's layers.
type FileSystem struct {
	root *node
}

type node struct {
	entry    *Entry
	children map[string]*node
}

var impliedFolder = &Entry{Kind: Folder}

func newNode(entry *Entry) *node {
	if entry.Kind == Folder {
		return &node{entry: entry, children: map[string]*node{}}
	}
	return &node{entry: entry}
}

// Merge applies layers from the bottom up.
func Merge(layers []*Layer) *FileSystem {
	fs := &FileSystem{root: newNode(impliedFolder)}
	for _, layer := range layers {
		// Removals concern lower layers only, wherever they stand in the tar.
		own := ownFolders(layer)
		for i := range layer.Entries {
			if entry := &layer.Entries[i]; entry.Kind == Whiteout || entry.Kind == Opaque {
				fs.remove(entry, own)
			}
		}
		for i := range layer.Entries {
			if entry := &layer.Entries[i]; entry.Kind != Whiteout && entry.Kind != Opaque {
				fs.add(entry)
			}
		}
	}
	return fs
}

func ownFolders(layer *Layer) map[string]bool {
	folders := map[string]bool{}
	for _, entry := range layer.Entries {
		if entry.Kind == Folder {
			folders[entry.Path] = true
		}
	}
	return folders
}

func (fs *FileSystem) remove(entry *Entry, ownFolders map[string]bool) {
	folder, name := entry.Path, ""
	if entry.Kind == Whiteout {
		folder, name = path.Split(entry.Path)
	}
	// A lower link that this layer replaces with a folder is not followed.
	for above := path.Clean(folder); above != "/"; above = path.Dir(above) {
		if ownFolders[above] {
			if n := fs.lstat(above); n == nil || n.children == nil {
				return
			}
		}
	}
	parent, _ := fs.walk(folder, false)
	switch {
	case parent == nil:
	case entry.Kind == Opaque:
		clear(parent.children)
	default:
		delete(parent.children, name)
	}
}

func (fs *FileSystem) add(entry *Entry) {
	folder, name := path.Split(entry.Path)
	parent, _ := fs.walk(folder, true)
	if name == "" || parent == nil || parent.children == nil {
		return
	}
	if entry.Kind == Hardlink {
		target := fs.lstat(entry.Link)
		if target == nil || target.children != nil {
			return
		}
		entry = target.entry
	}
	if old := parent.children[name]; old == nil || old.children == nil || entry.Kind != Folder {
		parent.children[name] = newNode(entry)
	}
}

// lstat finds a path without following a link in its last element.
func (fs *FileSystem) lstat(name string) *node {
	folder, base := path.Split(name)
	if parent, _ := fs.walk(folder, false); parent != nil {
		return parent.children[base]
	}
	return nil
}

// walk follows a path and its links without leaving the root. It returns nil
// where the path leads nowhere or its links loop.
func (fs *FileSystem) walk(name string, makeFolders bool) (found *node, realPath []string) {
	trail := []*node{fs.root}
	pending := strings.Split(name, "/")
	for links := 0; len(pending) > 0; {
		element, here := pending[0], trail[len(trail)-1]
		pending = pending[1:]
		switch {
		case here.children == nil:
			return nil, nil
		case element == "" || element == ".":
			continue
		case element == "..":
			if len(realPath) > 0 {
				trail, realPath = trail[:len(trail)-1], realPath[:len(realPath)-1]
			}
			continue
		}
		next := here.children[element]
		if next == nil && makeFolders {
			next = newNode(impliedFolder)
			here.children[element] = next
		}
		switch {
		case next == nil:
			return nil, nil
		case next.entry.Kind != Symlink:
			trail, realPath = append(trail, next), append(realPath, element)
		case links == mostLinks:
			return nil, nil
		default:
			links++
			if path.IsAbs(next.entry.Link) {
				trail, realPath = trail[:1], nil
			}
			pending = append(strings.Split(next.entry.Link, "/"), pending...)
		}
	}
	return trail[len(trail)-1], realPath
}

// Stat follows links to a file or folder. The entry's Path is where it really is.
func (fs *FileSystem) Stat(name string) (Entry, bool) {
	n, realPath := fs.walk(name, false)
	if n == nil {
		return Entry{}, false
	}
	entry := *n.entry
	entry.Path = "/" + strings.Join(realPath, "/")
	return entry, true
}

// Names lists a folder, sorted.
func (fs *FileSystem) Names(folder string) []string {
	if n, _ := fs.walk(folder, false); n != nil {
		return slices.Sorted(maps.Keys(n.children))
	}
	return nil
}

// All yields every file, folder and symlink, sorted within each folder.
func (fs *FileSystem) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) { fs.root.each("", yield) }
}

func (n *node) each(folder string, yield func(Entry) bool) bool {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		child := n.children[name]
		entry := *child.entry
		entry.Path = folder + "/" + name
		if !yield(entry) || !child.each(entry.Path, yield) {
			return false
		}
	}
	return true
}
