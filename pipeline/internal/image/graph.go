package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Graph is how a repository's manifests lead to one another. Unlike a Node it takes manifests of any kind, and
// has each digest once.
type Graph map[digest.Digest]Links

// Links are the digests that one manifest leads to. A manifest that is gone has none.
type Links struct {
	// Children are an index's entries, and Blobs an image's config and layers.
	Children, Blobs []digest.Digest
	// Subject is what a referrer is about.
	Subject digest.Digest
}

// Walk gives all valid digests that roots lead to. It goes level by level, and asks next once about each digest.
func Walk(roots []digest.Digest, next func(level []digest.Digest) []digest.Digest) map[digest.Digest]bool {
	reached := map[digest.Digest]bool{}
	for found := roots; len(found) > 0; {
		var level []digest.Digest
		for _, d := range found {
			if !reached[d] && d.Validate() == nil {
				reached[d] = true
				level = append(level, d)
			}
		}
		found = next(level)
	}
	return reached
}

// Read adds every manifest that roots lead to, and if asked, all that the referrers API lists for them. It fails if
// one cannot be read, unless that one is gone.
func (g Graph) Read(ctx context.Context, from store.Reader, roots []digest.Digest, withReferrers bool) (err error) {
	const atOnce = 64
	Walk(roots, func(level []digest.Digest) (next []digest.Digest) {
		level = slices.DeleteFunc(level, g.has)
		links := make([]Links, len(level))
		referrers := make([][]digest.Digest, len(level))
		err = sched.EachUpTo(atOnce, level, func(i int, d digest.Digest) (err error) {
			if links[i], err = readLinks(ctx, from, d); err != nil || !withReferrers {
				return err
			}
			referrers[i], err = readReferrers(ctx, from, d)
			return err
		})
		if err != nil {
			return nil
		}
		for i, d := range level {
			g[d] = links[i]
			next = append(next, slices.Concat(links[i].Children, referrers[i])...)
			next = append(next, links[i].Subject)
		}
		return next
	})
	return err
}

func (g Graph) has(d digest.Digest) bool {
	_, found := g[d]
	return found
}

// Content is the set of the graph's manifests and of their blobs.
func (g Graph) Content() map[digest.Digest]bool {
	content := map[digest.Digest]bool{}
	for manifest, links := range g {
		content[manifest] = true
		for _, blob := range links.Blobs {
			content[blob] = true
		}
	}
	return content
}

// readLinks fails for a manifest whose needs cannot be told, beside which nothing may be deleted.
func readLinks(ctx context.Context, from store.Reader, d digest.Digest) (Links, error) {
	m, err := from.Manifest(ctx, d.String())
	if errors.Is(err, store.ErrNotFound) {
		return Links{}, nil
	}
	if err != nil {
		return Links{}, err
	}
	type link struct{ Digest digest.Digest }
	var body struct {
		Config, Subject   link
		Manifests, Layers []link
	}
	if err := json.Unmarshal(m.Raw, &body); err != nil {
		return Links{}, fmt.Errorf("the manifest %s cannot be read, so it is not known what it needs: %w", d, err)
	}
	links := Links{Subject: body.Subject.Digest}
	for _, child := range body.Manifests {
		links.Children = append(links.Children, child.Digest)
	}
	for _, blob := range append(body.Layers, body.Config) {
		links.Blobs = append(links.Blobs, blob.Digest)
	}
	return links, nil
}

func readReferrers(ctx context.Context, from store.Reader, d digest.Digest) (referrers []digest.Digest, err error) {
	entries, err := from.Referrers(ctx, d)
	if errors.Is(err, store.ErrNoReferrersAPI) {
		return nil, nil
	}
	for _, entry := range entries {
		referrers = append(referrers, entry.Digest)
	}
	return referrers, err
}
