package resolve

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Contents is a whole repository as far as its tags lead, with everybody's tags.
type Contents struct {
	Tags map[string]digest.Digest
	// Children has the entries of each index, and Subjects what each referrer is about.
	Children map[digest.Digest][]digest.Digest
	Subjects map[digest.Digest]digest.Digest
}

// ReadContents reads every manifest that a tag leads to. It also looks for some tags by name, and
// reads what is under some digests, with their referrers.
// It fails if any manifest cannot be read, unless that one is gone.
func ReadContents(ctx context.Context, from store.Reader, named []string, also []digest.Digest) (Contents, error) {
	c := Contents{
		Tags:     map[string]digest.Digest{},
		Children: map[digest.Digest][]digest.Digest{}, Subjects: map[digest.Digest]digest.Digest{},
	}
	tags, unlisted := from.Tags(ctx)
	if unlisted != nil {
		return c, unlessEmpty(ctx, from, named, also, unlisted)
	}
	// A listing may lag behind, or leave signatures out.
	tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(tags, named))))
	tagged, err := sched.Map(tags, func(tag string) (digest.Digest, error) { return store.Lookup(ctx, from, tag) })
	if err != nil {
		return c, err
	}
	for i, tag := range tags {
		if tagged[i] != "" {
			c.Tags[tag] = tagged[i]
		}
	}
	seen := map[digest.Digest]bool{}
	if err := c.read(ctx, from, also, seen, true); err != nil {
		return c, err
	}
	return c, c.read(ctx, from, slices.Collect(maps.Values(c.Tags)), seen, false)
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

// read goes down level by level.
func (c Contents) read(
	ctx context.Context, from store.Reader, next []digest.Digest, seen map[digest.Digest]bool, withReferrers bool,
) error {
	for len(next) > 0 {
		var level []digest.Digest
		for _, d := range next {
			if !seen[d] && d.Validate() == nil {
				level, seen[d] = append(level, d), true
			}
		}
		found, err := sched.Map(level, func(d digest.Digest) (relatives, error) {
			return readRelatives(ctx, from, d, withReferrers)
		})
		if err != nil {
			return err
		}
		next = nil
		for i, d := range level {
			c.Children[d], next = found[i].children, slices.Concat(next, found[i].children, found[i].referrers)
			if found[i].subject != "" {
				c.Subjects[d], next = found[i].subject, append(next, found[i].subject)
			}
		}
	}
	return nil
}

type relatives struct {
	children, referrers []digest.Digest
	subject             digest.Digest
}

func readRelatives(ctx context.Context, from store.Reader, d digest.Digest, withReferrers bool) (relatives, error) {
	var r relatives
	if withReferrers {
		entries, err := from.Referrers(ctx, d)
		if err != nil && !errors.Is(err, store.ErrNoReferrersAPI) {
			return r, err
		}
		for _, entry := range entries {
			r.referrers = append(r.referrers, entry.Digest)
		}
	}
	m, err := from.Manifest(ctx, d.String())
	if errors.Is(err, store.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	links, err := store.LinksOf(m)
	r.subject = links.Subject.Digest
	for _, child := range links.Manifests {
		r.children = append(r.children, child.Digest)
	}
	return r, err
}
