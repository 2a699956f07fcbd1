package document

import (
	"go.yaml.in/yaml/v3"

	"github.com/fixarch/fixarch/internal/filter"
)

// Kind is the shape of a node.
type Kind int

// The kinds.
const (
	Null Kind = iota
	Scalar
	Sequence
	Mapping
)

// Node is one value. An alias is the very node that its anchor marks, and merge keys are already applied.
type Node struct {
	Kind Kind
	// Value is the text of a scalar or a null as it was typed, so that 3.10 stays 3.10.
	Value string
	Items []*Node
	Pairs []Pair
	// Anchored values may be used in other places too.
	Anchored bool

	source *source
	// A YAML node has a line and a column, from 1. A JSON node has an offset.
	line, column, offset int
	style                yaml.Style
	isString             bool
	// places has the place in the source of each byte of Value, once one was asked for.
	places []span
}

func (n *Node) setScalar(value string, isString bool) {
	n.Kind = Scalar
	n.Value = value
	n.isString = isString
	if n.holdsDebris() {
		n.source.misread = true
	}
}

// IsBare reports whether a scalar has no quotes, and a list or a map no brackets.
func (n *Node) IsBare() bool { return n.style == 0 }

// IsTagged reports whether YAML's tag, such as !reset, stands before a value.
func (n *Node) IsTagged() bool { return n.style&yaml.TaggedStyle != 0 }

// Pair is one entry of a mapping.
type Pair struct{ Key, Value *Node }

// Get gives a mapping's value, or nil if it is absent or null. The node itself may be nil.
func (n *Node) Get(key string) *Node {
	if n == nil {
		return nil
	}
	for i := len(n.Pairs) - 1; i >= 0; i-- {
		if pair := n.Pairs[i]; pair.Key.Value == key && pair.Value.Kind != Null {
			return pair.Value
		}
	}
	return nil
}

// Text gives a scalar's value, and "" for anything else, nil included.
func (n *Node) Text() string {
	if n == nil || n.Kind != Scalar {
		return ""
	}
	return n.Value
}

// List gives a sequence's items. One value stands for a list of one.
func (n *Node) List() []*Node {
	switch {
	case n == nil || n.Kind == Null:
		return nil
	case n.Kind == Sequence:
		return filter.Without(n.Items, func(item *Node) bool { return item.Kind == Null })
	}
	return []*Node{n}
}

// Line is where the node's content starts in the file.
func (n *Node) Line() int {
	if n.Kind == Scalar && n.Value != "" {
		return n.Whole().Line()
	}
	return n.StartLine()
}

// StartLine is where the node starts in the file. A scalar's content may come later, as that of a block does.
func (n *Node) StartLine() int { return n.source.fileLine(n.start()) }

// Excerpt is the part Value[From:To] of a scalar.
type Excerpt struct {
	Node     *Node
	From, To int
}

// Whole is the excerpt that covers a scalar.
func (n *Node) Whole() Excerpt { return Excerpt{Node: n, To: len(n.Value)} }

// Text is what the excerpt covers.
func (e Excerpt) Text() string { return e.Node.Value[e.From:e.To] }

// Slice narrows an excerpt, by offsets in its text.
func (e Excerpt) Slice(from, to int) Excerpt { return Excerpt{e.Node, e.From + from, e.From + to} }

// Line is where the excerpt starts in the file.
func (e Excerpt) Line() int { return e.Node.source.fileLine(e.inSource().from) }
