package transfer

import (
	"context"
	"slices"
	"unique"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// Tree puts a node and everything under it in the repositories, by digest,
// children first.
func (m Mover) Tree(ctx context.Context, n *image.Node, to []store.Writer) error {
	if err := m.Contents(ctx, n, to); err != nil {
		return err
	}
	return together.Each(to, func(_ int, w store.Writer) error {
		_, err := m.placed.Do(ctx, place{unique.Make(w.Name()), n.Digest, true}, func() (bool, error) {
			if !m.needsNew(n, w) {
				if held, err := store.Lookup(ctx, w, n.Digest.String()); err != nil || held != "" {
					return false, err
				}
			}
			return true, m.Manifest(ctx, w, n.Digest.String(), n.Manifest)
		})
		return err
	})
}

// Contents is Tree without the node's own manifest.
func (m Mover) Contents(ctx context.Context, n *image.Node, to []store.Writer) error {
	if len(to) == 0 {
		return nil
	}
	if n.Kind == image.List {
		return together.Each(n.Children, func(_ int, child *image.Node) error { return m.Tree(ctx, child, to) })
	}
	return together.Each(n.Blobs(), func(_ int, blob ocispec.Descriptor) error {
		if blob.Digest == n.ConfigBlob.Digest {
			return m.Blob(ctx, n.From, blob, n.RawConfig, to)
		}
		return m.Blob(ctx, n.From, blob, nil, to)
	})
}

// needsNew spares a look-up: a manifest is new to a repository that lacked its config.
func (m Mover) needsNew(n *image.Node, w store.Writer) bool {
	if n.Kind == image.List {
		return slices.ContainsFunc(n.Children, func(child *image.Node) bool { return m.needsNew(child, w) })
	}
	put, _ := m.placed.Peek(blobIn(w, n.ConfigBlob.Digest))
	return put
}

// Manifest writes one manifest under a tag or digest.
func (m Mover) Manifest(ctx context.Context, to store.Writer, ref string, manifest store.Manifest) error {
	err := to.PutManifest(ctx, ref, manifest)
	if err == nil {
		m.Wrote(0)
	}
	return err
}
