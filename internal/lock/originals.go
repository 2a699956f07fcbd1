package lock

import (
	"cmp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
)

// OriginalDigest is upstream's own digest if the mirror keeps that beside the repair, and otherwise "".
func (e Entry) OriginalDigest() digest.Digest {
	if !e.Original {
		return ""
	}
	return e.SourceDigest
}

func hasOriginal(e Entry) bool { return e.OriginalDigest() != "" }

// ownOriginals lists those that became the entry's own digest.
func (e Entry) ownOriginals() []digest.Digest {
	if !hasOriginal(e) {
		return nil
	}
	return append([]digest.Digest{e.SourceDigest}, e.EarlierOriginals...)
}

// Originals lists those of the whole Timeline, each once.
func (e Entry) Originals() []digest.Digest {
	return filter.Distinct(slices.Concat(filter.Map(e.Timeline(), Entry.ownOriginals)...))
}

// KeptWithOriginals has an entry for each of the name's originals but its current one.
func (e Entry) KeptWithOriginals() (kept []Entry) {
	seen := map[digest.Digest]bool{e.OriginalDigest(): true}
	for _, step := range e.Timeline() {
		for _, d := range step.ownOriginals() {
			if !seen[d] {
				seen[d], step.SourceDigest = true, d
				kept = append(kept, step)
			}
		}
	}
	return kept
}

// originalsAlike gives a number of the other originals from which an old entry has had the same digest.
func (e Entry) originalsAlike(old Entry, keep int) (alike []digest.Digest) {
	for _, step := range old.Timeline() {
		for _, d := range step.ownOriginals() {
			if hasOriginal(e) && step.Digest == e.Digest && d != e.SourceDigest && len(alike) < keep {
				alike = append(alike, d)
			}
		}
	}
	return alike
}

// HadOriginal reports whether a digest is, or may have been, one of the name's originals.
func (e Entry) HadOriginal(d digest.Digest) bool {
	return d == e.LeftOriginal || slices.Contains(e.Originals(), d) || slices.Contains(e.Expired, d)
}

// settleOriginals leaves to a prune what an old entry kept of originals, and this one does not.
func (e Entry) settleOriginals(old Entry) Entry {
	e.LeftOriginal = ""
	if !hasOriginal(e) {
		e.LeftOriginal = cmp.Or(old.OriginalDigest(), old.LeftOriginal)
	}
	kept := e.Originals()
	for _, d := range old.Originals() {
		if !slices.Contains(kept, d) && d != e.Digest && !e.Had(d) {
			e.Expired = append(slices.Clone(e.Expired), d)
		}
	}
	return e
}
