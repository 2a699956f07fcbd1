package scan

import (
	"slices"
	"strings"
)

// maxFew is how many children a folder holds without a map. Most folders are
// small, and a map would take several times their memory.
const maxFew = 16

// node is a name in a layer, and then in the merged file system.
type node struct {
	name string
	attributes
	// A folder's children are a list from first through next, or else all in many.
	first, next *node
	many        map[string]*node
	// spelling is a hash of the path in its entry, and 0 if it has none.
	spelling uint32
	layer    uint16
	// opaque means that the folder hides what lower layers have in it.
	opaque bool
	// hasWhiteouts means that there may be one in the folder, at any depth.
	hasWhiteouts bool
}

// nodeBytes is about what a node takes, with its place in a map.
const nodeBytes = 128

func (n *node) isFolder() bool { return n != nil && n.kind == Folder }

func (n *node) hasContent() bool { return n.content != nil }

func (n *node) isCode() bool { return n.content != nil && n.content.Code != nil }

func (n *node) child(name string) *node {
	for child := n.first; child != nil; child = child.next {
		if child.name == name {
			return child
		}
	}
	return n.many[name]
}

// children yields them in no order. Each may be removed, or moved to another folder, as it is yielded.
func (n *node) children(yield func(*node) bool) {
	for child := n.first; child != nil; {
		next := child.next
		if !yield(child) {
			return
		}
		child = next
	}
	for _, child := range n.many {
		if !yield(child) {
			return
		}
	}
}

// insert adds a child whose name is not taken.
func (n *node) insert(child *node) {
	if n.many == nil {
		few := 0
		for range n.children {
			few++
		}
		if few < maxFew {
			child.next, n.first = n.first, child
			return
		}
		n.many = make(map[string]*node, 2*maxFew)
		for ; n.first != nil; n.first = n.first.next {
			n.many[n.first.name] = n.first
		}
	}
	n.many[child.name] = child
}

func (n *node) remove(name string) {
	for link := &n.first; *link != nil; link = &(*link).next {
		if (*link).name == name {
			*link = (*link).next
			return
		}
	}
	delete(n.many, name)
}

func (n *node) entry(path string) Entry {
	entry := Entry{
		Path: path, Kind: n.kind, Mode: n.mode, UID: n.uid, GID: n.gid, HasACL: n.hasACL,
		Capabilities: n.capabilities, Runnable: n.mode&0o111 != 0, Layer: int(n.layer),
	}
	if n.content != nil {
		entry.Content = *n.content
	}
	return entry
}

// each yields the wanted files under n, sorted within each folder. It builds only their
// paths, since the paths of a deep tree add up to far more than its names.
func (n *node) each(wanted func(*node) bool, path []byte, yield func(Entry) bool) bool {
	children := make([]*node, 0, 4)
	for child := range n.children {
		if child.isFolder() || wanted(child) {
			children = append(children, child)
		}
	}
	slices.SortFunc(children, func(a, b *node) int { return strings.Compare(a.name, b.name) })
	for _, child := range children {
		childPath := append(append(path, '/'), child.name...)
		if wanted(child) && !yield(child.entry(string(childPath))) {
			return false
		}
		if child.isFolder() && !child.each(wanted, childPath, yield) {
			return false
		}
	}
	return true
}
