package plan

import (
	"github.com/opencontainers/go-digest"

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
