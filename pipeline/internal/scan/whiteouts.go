package scan

import "path"

// containerd unpacks the first layer into a plain folder, where a removal acts at once on that layer's own files.
// In the others it leaves marks for overlayfs, which concern only the layers below.

func (u *unpacker) whiteOut(above trail, name, hidden string) {
	old := above.end().child(name)
	switch {
	case name == "" || name == "." || name == "..":
		u.fault(ImpossibleEntry, path.Join(above.path(), whiteoutPrefix+name), "is a whiteout that names no file")
	case old != nil && len(u.lower) == 0:
		u.fault(OddEntry, hidden, "comes before its own whiteout")
		u.remove(above.end(), old)
	case old != nil:
		u.fault(EntryAndWhiteout, hidden, "")
	case len(u.lower) > 0:
		u.create(above, name, attributes{kind: hidingDevice})
	}
}

func (u *unpacker) makeOpaque(folder *node, spelt string) {
	if folder.opaque {
		u.fault(RepeatedPath, spelt+opaqueName, "")
	}
	folder.opaque = true
	if len(u.lower) == 0 {
		u.removeImplied(folder)
	}
}

// removeImplied removes the folders that had no entry, with all that they hold: containerd takes them for leftovers.
func (u *unpacker) removeImplied(folder *node) {
	for child := range folder.children {
		u.steps++
		if child.spelling == 0 {
			u.remove(folder, child)
		} else {
			u.removeImplied(child)
		}
	}
}
