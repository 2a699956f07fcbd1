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

// Originals lists those of the whole Timeline, each once.
func (e Entry) Originals() []digest.Digest {
	all := filter.Map(filter.Where(e.Timeline(), hasOriginal), Entry.OriginalDigest)
	return filter.Distinct(all)
}

func hasOriginal(e Entry) bool { return e.OriginalDigest() != "" }

// KeptWithOriginals has, for each original that only the name's other digests have, one of their entries.
func (e Entry) KeptWithOriginals() (kept []Entry) {
	seen := map[digest.Digest]bool{"": true, e.OriginalDigest(): true}
	for _, earlier := range e.Kept() {
		if !seen[earlier.OriginalDigest()] {
			seen[earlier.OriginalDigest()] = true
			kept = append(kept, earlier)
		}
	}
	return kept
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
