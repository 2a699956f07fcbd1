package guard

import (
	"slices"

	"github.com/opencontainers/go-digest"
)

// holds counts who holds each digest, so that a step costs only as much as it frees. Digests cannot form a circle.
type holds struct {
	under func(digest.Digest) []digest.Digest
	// counts has the tags and the held manifests that lead straight to a digest, and parents only the manifests.
	counts, parents map[digest.Digest]int
}

func newHolds(under func(digest.Digest) []digest.Digest) *holds {
	return &holds{under, map[digest.Digest]int{}, map[digest.Digest]int{}}
}

func (h *holds) has(d digest.Digest) bool { return h.counts[d] > 0 }

func (h *holds) add(d digest.Digest) {
	h.counts[d]++
	if h.counts[d] > 1 {
		return
	}
	for _, next := range h.under(d) {
		h.parents[next]++
		h.add(next)
	}
}

// remove gives the digests that nobody holds any more.
func (h *holds) remove(d digest.Digest) (freed []digest.Digest) {
	h.counts[d]--
	if h.counts[d] > 0 {
		return nil
	}
	freed = append(freed, d)
	for _, next := range h.under(d) {
		h.parents[next]--
		freed = append(freed, h.remove(next)...)
	}
	return freed
}

// closure lists roots and all that next leads to, each once.
func closure(roots []digest.Digest, next func(digest.Digest) []digest.Digest) (all []digest.Digest) {
	seen := map[digest.Digest]bool{"": true}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if d := queue[0]; !seen[d] {
			seen[d] = true
			all = append(all, d)
			queue = append(queue, next(d)...)
		}
	}
	return all
}

func setOf(digests []digest.Digest) map[digest.Digest]bool {
	set := map[digest.Digest]bool{}
	for _, d := range digests {
		set[d] = true
	}
	return set
}
