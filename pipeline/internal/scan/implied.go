package scan

import (
	"path"
	"slices"
	"strings"
)

// impliedFolder stands for a folder that a layer names only as part of a path.
var impliedFolder = attributes{kind: Folder, mode: 0o755}

// makeFolder gives the way to an entry's folder, and adds the folders that its path implies. It gives nil if the
// path leads nowhere.
func (u *unpacker) makeFolder(folder, entry string) trail {
	if u.lastFolder != nil && folder == u.lastPath {
		return u.lastFolder
	}
	found, missing, blocked := u.follow(u.root, folder)
	if blocked != 0 {
		u.fault(blocked, entry, found.path())
		return nil
	}
	u.lastPath, u.lastFolder = folder, append(u.lastFolder[:0], found...)
	if missing == "" {
		return u.lastFolder
	}
	if u.dangling {
		u.fault(OddEntry, entry, "is under a link whose target is not in the layer")
	}
	u.lastFolder = u.imply(u.lastFolder, path.Clean(missing))
	return u.lastFolder
}

// imply adds a chain of folders to a trail. It gives nil past a limit.
func (u *unpacker) imply(above trail, missing string) trail {
	whole := path.Join(above.path(), missing)
	end := len(whole) - len(missing) - 1
	for name := range strings.SplitSeq(missing, "/") {
		end += 1 + len(name)
		made := u.create(above, name, u.inherit(above.end(), whole[:end]))
		if made == nil {
			return nil
		}
		above = append(above, made)
	}
	return above
}

// inherit gives an implied folder the attributes that it has in the nearest lower layer with that path. Each layer
// is searched alone, so even one whose files are hidden counts.
func (u *unpacker) inherit(parent *node, folder string) attributes {
	for _, root := range slices.Backward(u.lower) {
		found, missing, blocked := u.follow(root, folder)
		if blocked != 0 {
			u.fault(UnderLowerFile, folder, found.path())
			break
		}
		if missing != "" {
			continue
		}
		if found.end().isFolder() {
			return found.end().attributes
		}
		break
	}
	const setGroupID = 0o2000
	fresh := impliedFolder
	if parent.mode&setGroupID != 0 {
		fresh.gid = parent.gid
	}
	return fresh
}
