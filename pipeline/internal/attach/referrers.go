package attach

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// ReferrersNode lists one digest's referrers, as a layout keeps them.
func ReferrersNode(referrers []*image.Node) *image.Node {
	slices.SortFunc(referrers, byDigest)
	referrers = slices.CompactFunc(referrers, func(a, b *image.Node) bool { return a.Digest == b.Digest })
	index := &image.Node{Kind: image.Index, Children: referrers}
	index.Manifest = ReferrersIndex(EntriesOf(index))
	return index
}

func byDigest(a, b *image.Node) int { return cmp.Compare(a.Digest, b.Digest) }

// ReferrersIndex is the manifest that stands in for the referrers API.
func ReferrersIndex(entries []ocispec.Descriptor) store.Manifest {
	return store.NewManifest(Encode(image.IndexOf(entries)), "")
}

// HasReferrersAPI asks each repository once.
func (f *Finder) HasReferrersAPI(ctx context.Context, from store.Reader, subject digest.Digest) (bool, error) {
	return f.hasAPI.Do(ctx, from.Name(), func() (bool, error) {
		_, err := from.Referrers(ctx, subject)
		if errors.Is(err, store.ErrNoReferrersAPI) {
			return false, nil
		}
		return true, err
	})
}

// referrers asks the API, or else reads the tag that stands in for it.
func (f *Finder) referrers(
	ctx context.Context, from store.Reader, subject digest.Digest, tagMayExist bool,
) (entries []ocispec.Descriptor, err error) {
	switch api, err := f.HasReferrersAPI(ctx, from, subject); {
	case err != nil:
		return nil, err
	case api:
		if entries, err = from.Referrers(ctx, subject); !errors.Is(err, store.ErrNoReferrersAPI) {
			return entries, err
		}
	}
	if !tagMayExist {
		return nil, nil
	}
	index, err := Open(ctx, from, digesttag.Of(subject, ""))
	return EntriesOf(index), err
}

// EntriesOf lists the entries of an index, which may be nil.
func EntriesOf(index *image.Node) (entries []ocispec.Descriptor) {
	if index != nil {
		for _, child := range index.Children {
			entries = append(entries, child.Entry)
		}
	}
	return entries
}

// LoadEntries leaves out entries whose manifest was deleted, and sorts the rest.
func LoadEntries(ctx context.Context, from store.Reader, entries []ocispec.Descriptor) ([]*image.Node, error) {
	nodes := make([]*image.Node, len(entries))
	err := sched.Each(entries, func(i int, entry ocispec.Descriptor) (err error) {
		if entry.Digest.Validate() != nil {
			return nil
		}
		if nodes[i], err = loadReferrer(ctx, from, entry.Digest); nodes[i] != nil {
			nodes[i].Entry = referrerEntry(nodes[i])
		}
		return err
	})
	nodes = slices.DeleteFunc(nodes, func(n *image.Node) bool { return n == nil })
	slices.SortFunc(nodes, byDigest)
	return nodes, err
}

// loadReferrer reads a listed manifest and all under it. It gives nil for one that was deleted, or that a policy hides.
func loadReferrer(ctx context.Context, from store.Reader, d digest.Digest) (*image.Node, error) {
	n, err := image.Load(ctx, from, d.String())
	if store.HasStatus(err, http.StatusPreconditionFailed) || store.ManifestIsGone(ctx, from, err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return n, n.ReadAll(ctx)
}

// referrerEntry describes a manifest as the referrers API would.
func referrerEntry(n *image.Node) ocispec.Descriptor {
	entry := n.Descriptor()
	entry.ArtifactType, entry.Annotations = cmp.Or(n.ArtifactType, n.ConfigBlob.MediaType), n.Annotations
	return entry
}

// IsBundle reports whether a manifest holds a Sigstore bundle.
func IsBundle(n *image.Node) bool {
	return len(n.Layers) == 1 && strings.HasPrefix(n.Layers[0].MediaType, anyBundleType)
}

// Bundles lists the Sigstore bundles on a digest.
func (f *Finder) Bundles(ctx context.Context, from store.Reader, subject digest.Digest) ([]*image.Node, error) {
	entries, err := f.referrers(ctx, from, subject, true)
	if err != nil {
		return nil, err
	}
	return loadBundles(ctx, from, entries)
}

// BundlesOfArriving is Bundles for a digest that the repository may not have yet. A refusal to list its referrers then
// says nothing of the API, so it is not remembered, and the tag that stands in is read at the same time.
func (f *Finder) BundlesOfArriving(
	ctx context.Context, from store.Reader, subject digest.Digest,
) ([]*image.Node, error) {
	if _, isKnown := f.hasAPI.Peek(from.Name()); isKnown {
		return f.Bundles(ctx, from, subject)
	}
	var entries []ocispec.Descriptor
	var index *image.Node
	var indexErr error
	err := sched.All(
		func() (err error) { entries, err = from.Referrers(ctx, subject); return err },
		func() error { index, indexErr = Open(ctx, from, digesttag.Of(subject, "")); return nil },
	)
	if errors.Is(err, store.ErrNoReferrersAPI) {
		entries, err = EntriesOf(index), indexErr
	}
	if err != nil {
		return nil, err
	}
	return loadBundles(ctx, from, entries)
}

func loadBundles(ctx context.Context, from store.Reader, entries []ocispec.Descriptor) ([]*image.Node, error) {
	// Some clients list a bundle under its config's type.
	nodes, err := LoadEntries(ctx, from, slices.DeleteFunc(entries, func(e ocispec.Descriptor) bool {
		return e.ArtifactType != "" && e.ArtifactType != ocispec.MediaTypeEmptyJSON &&
			!strings.HasPrefix(e.ArtifactType, anyBundleType)
	}))
	return slices.DeleteFunc(nodes, func(n *image.Node) bool { return !IsBundle(n) }), err
}
