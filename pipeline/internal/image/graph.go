package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Graph is how a repository's manifests lead to one another. Unlike a Node it takes manifests of any kind, and
// has each digest once.
type Graph map[digest.Digest]Links

// Links are the digests that one manifest leads to.
type Links struct {
	// Children are an index's entries, and Blobs an image's config and layers. Of a manifest whose kind is not
	// known, every digest that it mentions is among both.
	Children, Blobs []digest.Digest
	// Subject is what a referrer is about.
	Subject digest.Digest
	// LayerTypes has each media type of an image's layers once.
	LayerTypes []string
	IsIndex    bool
	// Gone means that the repository has no such manifest.
	Gone bool
	// Guessed are the children that may well be no manifests.
	Guessed []digest.Digest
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
func (g Graph) Read(ctx context.Context, from store.Reader, roots []digest.Digest, withReferrers bool) error {
	return g.read(ctx, from, roots, nil, withReferrers)
}

// ReadGuessed is Read for digests that may well be no manifests.
func (g Graph) ReadGuessed(ctx context.Context, from store.Reader, roots []digest.Digest) error {
	return g.read(ctx, from, roots, roots, false)
}

func (g Graph) read(
	ctx context.Context, from store.Reader, roots, guesses []digest.Digest, withReferrers bool,
) (err error) {
	const atOnce = 64
	guessed := map[digest.Digest]bool{}
	Walk(roots, func(level []digest.Digest) (next []digest.Digest) {
		for _, d := range guesses {
			guessed[d] = true
		}
		guesses = nil
		level = slices.DeleteFunc(level, g.has)
		links := make([]Links, len(level))
		referrers := make([][]digest.Digest, len(level))
		err = sched.EachUpTo(atOnce, level, func(i int, d digest.Digest) (err error) {
			if links[i], err = readLinks(ctx, from, d, guessed[d]); err != nil || !withReferrers {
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
			guesses = append(guesses, links[i].Guessed...)
			next = append(next, slices.Concat(links[i].Children, referrers[i])...)
			next = append(next, links[i].Subject)
		}
		return next
	})
	return err
}

// Add takes in a tree that has been loaded.
func (g Graph) Add(root *Node) {
	for n := range root.All() {
		links := Links{IsIndex: n.Kind == Index}
		for _, child := range n.Children {
			links.Children = append(links.Children, child.KnownDigest())
		}
		g[n.KnownDigest()] = links
	}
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
func readLinks(ctx context.Context, from store.Reader, d digest.Digest, guessed bool) (Links, error) {
	m, err := from.Manifest(ctx, d.String())
	switch {
	case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrWithheld): // Harbor deletes it with its subject
		return Links{Gone: true}, nil
	case guessed && errors.As(err, new(*limits.Error)), guessed && err == nil && !json.Valid(m.Raw):
		return Links{}, nil // it is a layer
	case err != nil:
		return Links{}, err
	case !json.Valid(m.Raw):
		return Links{}, fmt.Errorf("the manifest %s is not JSON, so it is not known what it needs", d)
	}
	return LinksOf(m), nil
}

func isManifest(mediaType string) bool {
	return IsIndex(mediaType) || mediaType == ocispec.MediaTypeImageManifest || mediaType == store.DockerManifest
}

var anyDigest = regexp.MustCompile(`sha(256:[0-9a-f]{64}|384:[0-9a-f]{96}|512:[0-9a-f]{128})`)

// digestsIn lists the digests that a text mentions.
func digestsIn(text []byte) (digests []digest.Digest) {
	for _, found := range anyDigest.FindAll(text, -1) {
		digests = append(digests, digest.Digest(found))
	}
	return digests
}

// LinksOf reads a manifest of any kind.
func LinksOf(m store.Manifest) Links {
	type link struct {
		MediaType string
		Digest    digest.Digest
	}
	var body struct {
		Config, Subject   link
		Manifests, Layers []link
	}
	understood := json.Unmarshal(m.Raw, &body) == nil && isManifest(m.MediaType)
	links := Links{Subject: body.Subject.Digest, IsIndex: understood && IsIndex(m.MediaType)}
	if !understood || !links.IsIndex && body.Config.Digest == "" {
		isSubject := func(d digest.Digest) bool { return d == links.Subject }
		mentioned := slices.DeleteFunc(digestsIn(m.Raw), isSubject)
		links.Children, links.Blobs, links.Guessed = mentioned, mentioned, mentioned
		return links
	}
	for _, child := range body.Manifests {
		links.Children = append(links.Children, child.Digest)
		if !isManifest(child.MediaType) {
			links.Guessed = append(links.Guessed, child.Digest)
		}
	}
	for _, layer := range body.Layers {
		links.Blobs = append(links.Blobs, layer.Digest)
		links.LayerTypes = filter.AppendNew(links.LayerTypes, layer.MediaType)
	}
	links.Blobs = append(links.Blobs, body.Config.Digest)
	return links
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
