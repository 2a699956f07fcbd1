package document

import (
	"slices"
	"strings"
)

// builder makes the nodes of one source with few allocations.
type builder struct {
	*source
	spare []Node
	// pending has the members of the lists and maps that are still open.
	pending []*Node
}

func (b *builder) newNode(offset int) *Node {
	if len(b.spare) == 0 {
		b.spare = make([]Node, min(64, 2+(len(b.text)-offset)/16))
	}
	n := &b.spare[0]
	b.spare = b.spare[1:]
	n.source, n.offset = b.source, offset
	return n
}

// own copies a part of the text, so that a value which outlives its tree does not keep the whole text in memory.
func (b *builder) own(part string) string { return strings.Clone(part) }

// add notes a member, and reports whether there was one.
func (b *builder) add(member *Node) bool {
	b.pending = append(b.pending, member)
	return member != nil
}

// fill gives a list or a map the members from first on.
func (b *builder) fill(n *Node, first int) *Node {
	members := b.pending[first:]
	b.pending = b.pending[:first]
	switch {
	case len(members) == 0:
	case n.Kind == Sequence:
		n.Items = slices.Clone(members)
	default:
		n.Pairs = make([]Pair, len(members)/2)
		for i := range n.Pairs {
			n.Pairs[i] = Pair{members[2*i], members[2*i+1]}
		}
	}
	return n
}
