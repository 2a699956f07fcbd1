package plan

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// graph is how a repository's manifests depend on one another.
type graph struct {
	links image.Graph
	// attached has each digest's signatures, referrers and the like, and attachedTags those of them that are tags.
	attached     map[digest.Digest][]digest.Digest
	attachedTags map[digest.Digest][]string
}

func newGraph(observed Observed) graph {
	g := graph{observed.Graph, map[digest.Digest][]digest.Digest{}, map[digest.Digest][]string{}}
	for _, tag := range slices.Sorted(maps.Keys(observed.Attached)) {
		subject := observed.Attached[tag]
		g.attached[subject] = append(g.attached[subject], observed.Tags[tag])
		g.attachedTags[subject] = append(g.attachedTags[subject], tag)
	}
	for referrer, links := range observed.Graph {
		if links.Subject != "" {
			g.attached[links.Subject] = append(g.attached[links.Subject], referrer)
		}
	}
	return g
}

func (g graph) has(d digest.Digest) bool {
	links, read := g.links[d]
	return read && !links.Gone
}

// under are a manifest's children and attachments.
func (g graph) under(d digest.Digest) []digest.Digest {
	return slices.Concat(g.links[d].Children, g.attached[d])
}

func walk(from []digest.Digest, next func(digest.Digest) []digest.Digest) map[digest.Digest]bool {
	return image.Walk(from, func(level []digest.Digest) (found []digest.Digest) {
		for _, d := range level {
			found = append(found, next(d)...)
		}
		return found
	})
}

// trees are manifests with their children, and theirs.
func (g graph) trees(roots ...digest.Digest) map[digest.Digest]bool {
	return walk(roots, func(d digest.Digest) []digest.Digest { return g.links[d].Children })
}

// reach follows children and attachments.
func (g graph) reach(from []digest.Digest) map[digest.Digest]bool { return walk(from, g.under) }

// reachWithSubjects also follows what a referrer is about.
func (g graph) reachWithSubjects(from []digest.Digest) map[digest.Digest]bool {
	return walk(from, func(d digest.Digest) []digest.Digest { return append(g.under(d), g.links[d].Subject) })
}

// above gives the manifests that match, and all that lead to them.
func (g graph) above(matches func(digest.Digest, image.Links) bool) map[digest.Digest]bool {
	users := map[digest.Digest][]digest.Digest{}
	var found []digest.Digest
	for d, links := range g.links {
		for _, used := range g.under(d) {
			users[used] = append(users[used], d)
		}
		if !links.Gone && matches(d, links) {
			found = append(found, d)
		}
	}
	return walk(found, func(d digest.Digest) []digest.Digest { return users[d] })
}

// released lists what roots lead to and is not needed, each with the name and reason of the first root that does.
func (g graph) released(roots []Release, needed map[digest.Digest]bool) (all []Release) {
	seen := maps.Clone(needed)
	for _, root := range roots {
		reached := walk([]digest.Digest{root.Digest}, func(d digest.Digest) []digest.Digest {
			if seen[d] {
				return nil
			}
			return g.under(d)
		})
		for _, d := range slices.Concat([]digest.Digest{root.Digest}, slices.Sorted(maps.Keys(reached))) {
			if reached[d] && !seen[d] {
				seen[d] = true
				all = append(all, Release{d, root.Name, root.Reason, g.links[d].Gone})
			}
		}
	}
	return all
}

// usersFirst orders manifests so that none is deleted while another of them names it.
func (g graph) usersFirst(manifests []Release) (order []Release) {
	left := map[digest.Digest]Release{}
	for _, release := range manifests {
		left[release.Digest] = release
	}
	var visit func(d digest.Digest)
	visit = func(d digest.Digest) {
		release, found := left[d]
		if !found {
			return
		}
		delete(left, d)
		for _, named := range append([]digest.Digest{g.links[d].Subject}, g.links[d].Children...) {
			visit(named)
		}
		order = append(order, release)
	}
	for _, d := range slices.Sorted(maps.Keys(left)) {
		visit(d)
	}
	slices.Reverse(order)
	return order
}
