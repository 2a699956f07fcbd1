package resolve

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Contents is a whole repository as far as its tags lead, with everybody's tags.
type Contents struct {
	Tags  map[string]digest.Digest
	Graph image.Graph
}

// ReadContents reads every manifest that a tag leads to. It also looks for some tags by name, and
// reads what is under some digests, with their referrers.
// It fails if any manifest cannot be read, unless that one is gone.
func ReadContents(ctx context.Context, from store.Reader, named []string, also []digest.Digest) (Contents, error) {
	c := Contents{Tags: map[string]digest.Digest{}, Graph: image.Graph{}}
	tags, unlisted := from.Tags(ctx)
	if unlisted != nil {
		return c, unlessEmpty(ctx, from, named, also, unlisted)
	}
	// A listing may lag behind, or leave signatures out.
	tags = filter.SortedSet(tags, named)
	tagged, err := sched.Map(tags, func(tag string) (digest.Digest, error) { return store.Lookup(ctx, from, tag) })
	if err != nil {
		return c, err
	}
	for i, tag := range tags {
		if tagged[i] != "" {
			c.Tags[tag] = tagged[i]
		}
	}
	if err := c.Graph.Read(ctx, from, also, true); err != nil {
		return c, err
	}
	return c, c.Graph.Read(ctx, from, slices.Collect(maps.Values(c.Tags)), false)
}

// unlessEmpty passes on the error from listing tags, unless the repository does not exist. A proxy may answer
// every listing with 404, and what other people's tags need is then not known.
func unlessEmpty(ctx context.Context, from store.Reader, tags []string, digests []digest.Digest, unlisted error) error {
	if !errors.Is(unlisted, store.ErrNotFound) {
		return unlisted
	}
	refs := slices.Clone(tags)
	for _, d := range digests {
		refs = append(refs, d.String())
	}
	return sched.Each(refs, func(_ int, ref string) error {
		found, err := store.Lookup(ctx, from, ref)
		if found != "" {
			return unlisted
		}
		return err
	})
}
