package scan

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
)

// maxNameBytes is Linux's bound on one element of a path.
const maxNameBytes = 255

// unpacker gives each layer a tree of its own, as containerd gives it a folder of its own. A layer's entries see
// only what came before them in that layer. Past a fault it goes on, for the runtimes that do.
type unpacker struct {
	resolver
	// lower has the roots of the layers that are done, from the bottom up.
	lower  []*node
	faults faults
	nodes  int
	err    error

	// The rest is about the layer that is being unpacked.
	root *node
	// inodes has what each name of a hard-linked file shares with its other names.
	inodes map[*node]*attributes
	// disturbed means that a folder or a link was taken away, so that earlier paths may now lead elsewhere.
	disturbed bool
	// lastFolder is where lastPath led, which spares most records a walk. It is nil if that may have changed.
	lastFolder trail
	lastPath   string
}

func (u *unpacker) unpack(layer *Layer) {
	u.root, u.inodes = &node{attributes: impliedFolder}, map[*node]*attributes{}
	u.disturbed, u.lastFolder = false, nil
	for _, f := range layer.Faults {
		f.Layer = len(u.lower)
		u.faults.add(f)
	}
	u.forEach(layer, u.add)
	if u.disturbed {
		u.forEach(layer, u.checkFolder)
	}
	for name, shared := range u.inodes {
		name.attributes = *shared
	}
	u.lower = append(u.lower, u.root)
}

// forEach stops at the first error.
func (u *unpacker) forEach(layer *Layer, visit func(record)) {
	if u.err != nil {
		return
	}
	err := layer.eachRecord(func(r record) bool {
		visit(r)
		return !u.stopped()
	})
	u.err = cmp.Or(u.err, err)
}

func (u *unpacker) stopped() bool {
	if u.err == nil {
		u.err = limits.Check("the number of steps through an image's folders and links", u.steps, limits.PathSteps)
	}
	return u.err != nil
}

func (u *unpacker) fault(kind FaultKind, path, detail string) {
	u.faults.add(Fault{Kind: kind, Layer: len(u.lower), Path: path, Detail: detail})
}

func (u *unpacker) add(r record) {
	folder, name := path.Split(r.path)
	above := u.makeFolder(folder, r.path)
	switch {
	case above == nil:
	case r.kind == Opaque:
		u.makeOpaque(above.end(), r.path)
	case r.kind == Whiteout:
		u.whiteOut(above, name, r.path)
	case name == "":
		u.spell(u.root, r.path)
	default:
		u.put(above, name, r)
	}
}

// put makes an entry. It replaces what the layer had there, except that a folder keeps its files.
func (u *unpacker) put(above trail, name string, r record) {
	old := above.end().child(name)
	if old.isFolder() && r.kind == Folder {
		r.hasACL = r.hasACL || old.hasACL
		old.attributes = r.attributes
		u.spell(old, r.path)
		return
	}
	if old != nil {
		u.spell(old, r.path)
		u.remove(above.end(), old)
	}
	var shared *attributes
	if r.kind == Hardlink {
		if shared = u.link(r); shared == nil {
			return
		}
		r.attributes = *shared
	}
	made := u.create(above, name, r.attributes)
	if made == nil {
		return
	}
	u.spell(made, r.path)
	if shared != nil {
		u.inodes[made] = shared
	}
}

var spellingSeed = maphash.MakeSeed()

// spell notes the path by which an entry names a node. Runtimes that refuse a repeat compare paths as they are
// written, and not where they lead.
func (u *unpacker) spell(n *node, path string) {
	spelling := uint32(maphash.String(spellingSeed, path)) | 1 //nolint:gosec // any bits serve
	if n.spelling == spelling {
		u.fault(RepeatedPath, path, "")
	}
	n.spelling = spelling
}

func (u *unpacker) remove(folder, old *node) {
	folder.remove(old.name)
	if old.kind == Folder || old.kind == Symlink {
		u.disturbed, u.lastFolder = true, nil
	}
}

// link gives the attributes that a hard link shares with its target, or nil if there is none.
func (u *unpacker) link(r record) *attributes {
	target := u.lstat(u.root, r.content.Link)
	if target == nil || target.isFolder() {
		u.fault(DanglingHardlink, r.path, r.content.Link)
		return u.lowerFile(r.content.Link)
	}
	shared := u.inodes[target]
	if shared == nil {
		shared = new(target.attributes)
		u.inodes[target] = shared
	}
	// The link's own header is applied to the file. Setting the owner clears its capabilities.
	shared.mode, shared.uid, shared.gid, shared.capabilities = r.mode, r.uid, r.gid, r.capabilities
	shared.hasACL = shared.hasACL || r.hasACL
	return shared
}

// lowerFile is what a hard link leads to where all layers are unpacked into one folder, as on Windows.
func (u *unpacker) lowerFile(name string) *attributes {
	for _, root := range slices.Backward(u.lower) {
		switch found := u.lstat(root, name); {
		case found == nil:
		case found.isFolder():
			return nil
		default:
			return new(found.attributes)
		}
	}
	return nil
}

// checkFolder looks for a folder again once its layer is complete.
func (u *unpacker) checkFolder(r record) {
	if r.kind != Folder {
		return
	}
	if _, missing, blocked := u.follow(u.root, r.path); missing != "" || blocked != 0 {
		u.fault(LostFolder, r.path, "")
	}
}

// create puts a node in the folder at the end of a trail. It gives nil past a limit.
func (u *unpacker) create(above trail, name string, a attributes) *node {
	u.nodes++
	u.err = cmp.Or(
		u.err,
		limits.Check("the number of files and folders in an image", u.nodes, limits.ImageFiles),
		limits.Check("the depth of folders in an image", len(above), limits.FolderDepth),
	)
	if u.stopped() {
		return nil
	}
	if len(name) > maxNameBytes {
		u.steps += len(above)
		u.fault(ImpossibleEntry, path.Join(above.path(), name), fmt.Sprintf("has a name of %d bytes", len(name)))
	}
	// The name is part of a longer path, which must not stay in memory with it.
	n := &node{name: strings.Clone(name), attributes: a, layer: uint16(len(u.lower))} //nolint:gosec // limits.Layers
	above.end().insert(n)
	for i := len(above) - 1; a.kind == hidingDevice && i >= 0 && !above[i].hasWhiteouts; i-- {
		above[i].hasWhiteouts = true
	}
	return n
}
