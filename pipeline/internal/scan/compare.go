package scan

import (
	"cmp"
	"slices"

	"github.com/fixarch/fixarch/internal/limits"
)

// Differ hears of a path at which two file systems differ. The side that lacks it is nil.
type Differ func(before, after *Entry)

// Compare merges two images' layers, which were scanned with their identities, and gives what differs, sorted within
// each folder.
func Compare(before, after []*Layer, differ Differ) error {
	a, b := Merge(before), Merge(after)
	if err := cmp.Or(a.err, b.err); err != nil {
		return err
	}
	compareFolders(a.root, b.root, make([]byte, 0, 2*limits.PathBytes), differ)
	return nil
}

// CompareTops is Compare for the upper layers of two images whose lower layers are the same. If the result depends on
// what those hold, it gives nothing, and reports false.
func CompareTops(before, after []*Layer, differ Differ) (decided bool, err error) {
	a, wholeA, errA := mergeTop(before)
	b, wholeB, errB := mergeTop(after)
	if err := cmp.Or(errA, errB); err != nil || !wholeA || !wholeB || !decides(a, b, false) {
		return false, err
	}
	compareFolders(a, b, make([]byte, 0, 2*limits.PathBytes), differ)
	return true, nil
}

// mergeTop is Merge for layers that lie on others, so it keeps what they hide. It reports false if a hard link may lead
// into those.
func mergeTop(layers []*Layer) (root *node, whole bool, err error) {
	u := unpackAll(append([]*Layer{{}}, layers...))
	root = &node{attributes: impliedFolder}
	for _, upper := range u.lower {
		overlayMarks(root, upper)
	}
	return root, !slices.ContainsFunc(u.faults, func(f Fault) bool { return f.Kind == DanglingHardlink }), u.err
}

// overlayMarks is overlay, but whiteouts stay, and a folder that replaces something becomes opaque.
func overlayMarks(merged, upper *node) {
	for child := range upper.children {
		old := merged.child(child.name)
		if old.isFolder() && child.isFolder() && !child.opaque {
			old.attributes, old.spelling = child.attributes, old.spelling|child.spelling
			overlayMarks(old, child)
			continue
		}
		if old != nil {
			merged.remove(child.name)
			child.opaque = child.isFolder()
		}
		merged.insert(child)
	}
}

// decides reports whether two folders differ in the same way whatever lies below them. covered means that both hide it.
func decides(a, b *node, covered bool) bool {
	for _, name := range namesOf(a, b) {
		x, y := a.child(name), b.child(name)
		if !x.isFolder() && !y.isFolder() {
			if !covered && (x == nil || y == nil) {
				return false
			}
			continue
		}
		if !x.isFolder() || !y.isFolder() || !covered && x.opaque != y.opaque {
			return false
		}
		// A folder without an entry has its mode and owner from below.
		implied := x.spelling == 0
		if implied != (y.spelling == 0) || implied && !same(x, y) || !decides(x, y, covered || x.opaque) {
			return false
		}
	}
	return true
}

// namesOf lists what either of two nodes holds, sorted. Each may be nil, or no folder.
func namesOf(a, b *node) (names []string) {
	for _, folder := range []*node{a, b} {
		if !folder.isFolder() {
			continue
		}
		for child := range folder.children {
			names = append(names, child.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func compareFolders(a, b *node, path []byte, differ Differ) {
	for _, name := range namesOf(a, b) {
		x, y := a.visible(name), b.visible(name)
		childPath := append(append(path, '/'), name...)
		if !same(x, y) {
			differ(x.entryOrNil(childPath), y.entryOrNil(childPath))
		}
		compareFolders(x, y, childPath, differ)
	}
}

// visible is child for any node, and gives no whiteout.
func (n *node) visible(name string) *node {
	if !n.isFolder() {
		return nil
	}
	if child := n.child(name); child != nil && child.kind != hidingDevice {
		return child
	}
	return nil
}

func (n *node) entryOrNil(path []byte) *Entry {
	if n == nil {
		return nil
	}
	return new(n.entry(string(path)))
}

func same(a, b *node) bool {
	if a == nil || b == nil {
		return a == b
	}
	x, y := a.entry(""), b.entry("")
	return x.Kind == y.Kind && x.Mode == y.Mode && x.UID == y.UID && x.GID == y.GID && x.Link == y.Link &&
		x.Capabilities == y.Capabilities && x.Identified() == y.Identified()
}

// Identified is the Identity, or its zero value.
func (c *Content) Identified() Identity {
	if c.Identity == nil {
		return Identity{}
	}
	return *c.Identity
}
