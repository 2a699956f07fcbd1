package scan

import "github.com/fixarch/fixarch/internal/limits"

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

// Merge gives the file system that containerd makes of layers on overlayfs: each is unpacked alone, and then laid
// over those below. If the result would be past a limit, its Err says so.
func Merge(layers []*Layer) *FileSystem {
	u := unpackAll(layers)
	fs := &FileSystem{root: &node{attributes: impliedFolder}, err: u.err}
	if u.err != nil {
		return fs
	}
	fs.faults = u.faults
	// overlayfs ignores the mark of an opaque folder on a layer's root.
	for _, root := range u.lower {
		overlay(fs.root, root)
	}
	return fs
}

func unpackAll(layers []*Layer) *unpacker {
	_, bytes := totals(layers)
	u := &unpacker{}
	u.err = limits.Check("the size of an image's names, scripts and facts of programs", bytes, limits.ImageFactBytes)
	for _, layer := range layers {
		u.unpack(layer)
	}
	return u
}

// overlay moves what a layer's folder holds into the merged folder of that path.
func overlay(merged, upper *node) {
	for child := range upper.children {
		old := merged.child(child.name)
		if old.isFolder() && child.isFolder() && !child.opaque {
			old.attributes, old.layer = child.attributes, child.layer
			overlay(old, child)
			continue
		}
		if old != nil {
			merged.remove(child.name)
		}
		if child.kind != hidingDevice {
			dropWhiteouts(child)
			merged.insert(child)
		}
	}
}

// dropWhiteouts removes those of a folder that has nothing below it.
func dropWhiteouts(folder *node) {
	if !folder.hasWhiteouts {
		return
	}
	for child := range folder.children {
		if child.kind == hidingDevice {
			folder.remove(child.name)
		} else {
			dropWhiteouts(child)
		}
	}
}
