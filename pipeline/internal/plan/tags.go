package plan

import (
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// State says what publishing does to a tag.
type State string

// The states, as reports name them.
const (
	Created   State = "created"
	Moved     State = "moved"
	Unchanged State = "unchanged"
	// Held tags stay at another digest.
	Held State = "held"
)

// Tag is a tag, and what happens to it. State is "" for one that a run did not reach.
type Tag struct {
	resolve.Tag
	State State
	// To is the digest that it should hold.
	To digest.Digest
}

// Moves reports whether the tag is written.
func (t Tag) Moves() bool { return t.State == Created || t.State == Moved }

// StateOf says what publishing a digest does to a tag.
func StateOf(tag resolve.Tag, published digest.Digest) State {
	switch {
	case tag.Current == "":
		return Created
	case tag.Current == published:
		return Unchanged
	case tag.Movable():
		return Moved
	}
	return Held
}

// NewPlatforms lists the platforms of a tree, but for those that the lock has under a tag which is where it says.
func NewPlatforms(root *image.Node, tags []resolve.Tag) []*image.Node {
	served := map[digest.Digest]bool{}
	for _, tag := range tags {
		for _, p := range tag.Locked.Platforms {
			served[p.Digest] = served[p.Digest] || tag.Current == tag.Locked.Digest
		}
	}
	isNew := func(n *image.Node) bool { return n.Kind == image.Image && !served[n.Digest] }
	return filter.Where(image.Images(root), isNew)
}
