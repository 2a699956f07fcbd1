package plan

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// graph is how a repository's manifests depend on one another.
type graph struct {
	links image.Graph
	// attached has each digest's signatures, referrers and the like, by the stem of its digest tags.
	attached map[string][]digest.Digest
}

func newGraph(contents resolve.Contents) graph {
	g := graph{links: contents.Graph, attached: map[string][]digest.Digest{}}
	for tag, tagged := range contents.Tags {
		if stem := subjectOf(tag); stem != "" {
			g.attached[stem] = append(g.attached[stem], tagged)
		}
	}
	for referrer, links := range contents.Graph {
		if links.Subject.Validate() == nil {
			stem := digesttag.Of(links.Subject, "")
			g.attached[stem] = append(g.attached[stem], referrer)
		}
	}
	return g
}

// reach follows children and attachments, and if asked a referrer's subject.
func (g graph) reach(from []digest.Digest, subjects bool) map[digest.Digest]bool {
	return image.Walk(from, func(level []digest.Digest) (next []digest.Digest) {
		for _, d := range level {
			next = append(next, slices.Concat(g.links[d].Children, g.attached[digesttag.Of(d, "")])...)
			if subjects {
				next = append(next, g.links[d].Subject)
			}
		}
		return next
	})
}

// stemsOf gives the stems of the manifests' digest tags.
func stemsOf(manifests map[digest.Digest]bool) map[string]bool {
	stems := map[string]bool{}
	for d := range manifests {
		stems[digesttag.Of(d, "")] = true
	}
	return stems
}

// usersFirst orders manifests so that none is deleted while another of them names it.
func (g graph) usersFirst(manifests map[digest.Digest]bool) (order []digest.Digest) {
	left := maps.Clone(manifests)
	var visit func(d digest.Digest)
	visit = func(d digest.Digest) {
		if !left[d] {
			return
		}
		delete(left, d)
		for _, named := range append([]digest.Digest{g.links[d].Subject}, g.links[d].Children...) {
			visit(named)
		}
		order = append(order, d)
	}
	for _, d := range slices.Sorted(maps.Keys(manifests)) {
		visit(d)
	}
	slices.Reverse(order)
	return order
}
