package scan

import (
	"cmp"
	"path"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
)

// MergedBytes is about how much memory Merge needs.
func MergedBytes(layers []*Layer) int64 {
	nodes, bytes := totals(layers)
	return min(nodes, limits.ImageFiles)*nodeBytes + bytes
}

func totals(layers []*Layer) (nodes, bytes int64) {
	for _, layer := range layers {
		nodes += layer.Nodes
		bytes += layer.Bytes
	}
	return nodes, bytes
}

// Merge applies layers from the bottom up. If the result would be past a limit, its Err says so.
func Merge(layers []*Layer) *FileSystem {
	_, bytes := totals(layers)
	m := merger{FileSystem: emptyFileSystem(nil)}
	m.err = limits.Check("the size of an image's names, scripts and facts of programs", bytes, limits.ImageFactBytes)
	for _, layer := range layers {
		// Removals concern lower layers only, wherever they stand in the tar.
		if layer.Removes && m.layer > 0 {
			m.applyRemovals(layer)
		}
		m.lastFolder = nil
		m.forEach(layer, m.add)
		m.layer++
	}
	if m.err != nil {
		return emptyFileSystem(m.err)
	}
	return m.FileSystem
}

func emptyFileSystem(err error) *FileSystem {
	return &FileSystem{root: &node{attributes: impliedFolder}, err: err}
}

// merger builds a file system.
type merger struct {
	*FileSystem
	layer int32
	nodes int
	// lastFolder is where lastPath led, which spares most records a walk. It is nil if that may have changed.
	lastFolder trail
	lastPath   string
}

// forEach stops at the first error.
func (m *merger) forEach(layer *Layer, visit func(record)) {
	if m.err != nil {
		return
	}
	err := layer.eachRecord(func(r record) bool {
		visit(r)
		return m.err == nil
	})
	m.err = cmp.Or(m.err, err)
}

func (m *merger) applyRemovals(layer *Layer) {
	// A lower link that this layer replaces with a folder is not followed.
	replacedLinks := map[string]bool{}
	m.forEach(layer, func(r record) {
		if r.kind != Folder {
			return
		}
		if old := m.lstat(r.path); old != nil && old.kind == Symlink {
			replacedLinks[r.path] = true
		}
	})
	m.forEach(layer, func(r record) {
		if r.isRemoval() {
			m.remove(r, replacedLinks)
		}
	})
}

func (m *merger) remove(r record, replacedLinks map[string]bool) {
	folder, name := path.Split(r.path)
	for end := range len(folder) {
		if folder[end] == '/' && replacedLinks[folder[:end]] {
			return
		}
	}
	trail, err := m.walk(folder, nil)
	if err != nil {
		return
	}
	if r.kind == Opaque {
		trail.end().removeChildren()
	} else {
		trail.end().remove(name)
	}
}

func (m *merger) add(r record) {
	if r.isRemoval() {
		return
	}
	folder, name := path.Split(r.path)
	above := m.makeFolder(folder)
	if above == nil || name == "" {
		return
	}
	if r.kind == Hardlink {
		target := m.lstat(r.content.Link)
		if target == nil || target.isFolder() {
			return
		}
		r.attributes = target.attributes
	}
	old := above.end().child(name)
	if old == nil {
		m.create(above, name, r.attributes)
		return
	}
	if !old.isFolder() || r.kind != Folder {
		old.removeChildren()
		m.lastFolder = nil // the way there may have led through what is replaced
	}
	old.attributes, old.layer = r.attributes, m.layer
}

// makeFolder adds the folders that a path implies. It gives nil if the path leads nowhere.
func (m *merger) makeFolder(folder string) trail {
	if m.lastFolder == nil || folder != m.lastPath {
		m.lastPath = folder
		m.lastFolder, _ = m.walk(folder, func(above trail, name string) *node {
			return m.create(above, name, impliedFolder)
		})
	}
	return m.lastFolder
}

// create puts a node in the folder at the end of a trail. It gives nil past a limit.
func (m *merger) create(above trail, name string, a attributes) *node {
	m.nodes++
	m.err = cmp.Or(
		m.err,
		limits.Check("the number of files and folders in an image", m.nodes, limits.ImageFiles),
		limits.Check("the depth of folders in an image", len(above), limits.FolderDepth),
	)
	if m.err != nil {
		return nil
	}
	// The name is part of a longer path, which must not stay in memory with it.
	n := &node{name: strings.Clone(name), attributes: a, layer: m.layer}
	above.end().insert(n)
	return n
}

// lstat finds a path without following a link in its last element.
func (m *merger) lstat(name string) *node {
	folder, base := path.Split(name)
	trail, err := m.walk(folder, nil)
	if err != nil {
		return nil
	}
	return trail.end().child(base)
}
