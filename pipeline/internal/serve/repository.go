package serve

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

const (
	// pullTime is how long a digest is served after its tag has moved on, so that a pull under way can end.
	pullTime = time.Hour
	// retryTime is how long a manifest that could not be read is left alone.
	retryTime = time.Second
)

// repository is all that one repository's tags lead to, at one moment. It is never changed.
type repository struct {
	*tags
	// manifests that could not be read are Gone.
	manifests image.Graph
	blobs     map[digest.Digest]bool
	// referrers are by their subject.
	referrers map[digest.Digest][]digest.Digest
	leaving   []move
	// staleAt, if set, is when the same tags may lead to something else.
	staleAt time.Time
}

// move is a tag that has left a digest, which is still served until a time.
type move struct {
	tag   string
	from  digest.Digest
	until time.Time
}

func (r *repository) isStale(now time.Time) bool {
	return !r.staleAt.IsZero() && !now.Before(r.staleAt)
}

func (r *repository) becomesStale(at time.Time) {
	if r.staleAt.IsZero() || at.Before(r.staleAt) {
		r.staleAt = at
	}
}

// next is the repository with other tags. It reads only the manifests that are new.
func (r *repository) next(current *tags, from sources, now time.Time) *repository {
	next := &repository{
		tags: current, leaving: r.moves(current, now),
		manifests: image.Graph{}, blobs: map[digest.Digest]bool{}, referrers: map[digest.Digest][]digest.Digest{},
	}
	roots := slices.Clone(current.roots)
	for _, moved := range next.leaving {
		roots = append(roots, moved.from)
		next.becomesStale(moved.until)
	}
	image.Walk(roots, func(level []digest.Digest) (children []digest.Digest) {
		for _, d := range level {
			links, known := r.manifests[d]
			if !known || links.Gone {
				links = readLinks(from, d)
			}
			next.add(d, links, now)
			children = append(children, links.Children...)
		}
		return children
	})
	return next
}

// moves leaves out a tag that was deleted, whose image is not to be served any more.
func (r *repository) moves(current *tags, now time.Time) []move {
	moves := slices.Clone(r.leaving)
	for tag, d := range r.digests {
		if current.digests[tag] != d {
			moves = append(moves, move{tag: tag, from: d, until: now.Add(pullTime)})
		}
	}
	return slices.DeleteFunc(moves, func(m move) bool { return current.digests[m.tag] == "" || !now.Before(m.until) })
}

func readLinks(from sources, d digest.Digest) image.Links {
	manifest, err := from.manifest(d)
	if err != nil {
		return image.Links{Gone: true}
	}
	return image.LinksOf(manifest)
}

func (r *repository) add(d digest.Digest, links image.Links, now time.Time) {
	// Walk gives a parent before its children, so by now it is known whether this one may be a layer.
	if links.Gone && !r.blobs[d] {
		r.becomesStale(now.Add(retryTime))
	}
	r.manifests[d] = links
	for _, blob := range slices.Concat(links.Blobs, links.Guessed) {
		r.blobs[blob] = true
	}
	if links.Subject != "" {
		r.referrers[links.Subject] = append(r.referrers[links.Subject], d)
	}
}

// find gives the digest of a manifest that the repository names.
func (r *repository) find(reference string) (d digest.Digest, found bool) {
	if d, found := r.digests[reference]; found {
		return d, true
	}
	_, found = r.manifests[digest.Digest(reference)]
	return digest.Digest(reference), found
}
