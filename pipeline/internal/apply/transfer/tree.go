package transfer

import (
	"context"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Tree puts a node and everything under it in the repositories, by digest,
// children first.
func (u Uploader) Tree(ctx context.Context, n *image.Node, to []store.Writer) error {
	if err := u.Contents(ctx, n, to); err != nil {
		return err
	}
	return sched.Each(to, func(_ int, w store.Writer) error {
		_, err := u.Record.manifests.Do(ctx, store.In(w, n.Digest), func() (bool, error) {
			if !u.isNewTo(n, w) || u.mayFillUnnotedGap(n, w) {
				if found, err := u.Record.Gaps.LookUp(ctx, w, n.Descriptor()); err != nil || found {
					return false, err
				}
			}
			return true, u.Manifest(ctx, w, n.Digest.String(), n.Manifest)
		})
		return err
	})
}

// BeforeTag is Tree for a node whose own manifest a tag is going to bring.
func (u Uploader) BeforeTag(ctx context.Context, n *image.Node, to store.Writer) error {
	if err := u.Contents(ctx, n, []store.Writer{to}); err != nil || !u.mayFillUnnotedGap(n, to) {
		return err
	}
	_, err := u.Record.Gaps.LookUp(ctx, to, n.Descriptor())
	return err
}

func (u Uploader) mayFillUnnotedGap(n *image.Node, w store.Writer) bool {
	return u.Record.Listed[n.Digest] && !u.Record.Gaps.Has(w, n.Descriptor())
}

// Contents is Tree without the node's own manifest.
func (u Uploader) Contents(ctx context.Context, n *image.Node, to []store.Writer) error {
	if len(to) == 0 {
		return nil
	}
	if n.Kind == image.Index {
		return sched.Each(n.Children, func(_ int, child *image.Node) error { return u.Tree(ctx, child, to) })
	}
	return sched.Each(n.Blobs(), func(_ int, blob ocispec.Descriptor) error {
		if blob.Digest == n.ConfigBlob.Digest {
			return u.Blob(ctx, n.From, blob, n.RawConfig, to)
		}
		return u.Blob(ctx, n.From, blob, nil, to)
	})
}

// Blobs is Tree without any manifest.
func (u Uploader) Blobs(ctx context.Context, n *image.Node, to store.Writer) error {
	if n.Kind == image.Index {
		return sched.Each(n.Children, func(_ int, child *image.Node) error { return u.Blobs(ctx, child, to) })
	}
	return u.Contents(ctx, n, []store.Writer{to})
}

// IsAllNew reports whether Blobs has shown that a repository has none of a tree's manifests.
func (u Uploader) IsAllNew(root *image.Node, to store.Writer) bool {
	for n := range root.All() {
		if !u.isNewTo(n, to) {
			return false
		}
	}
	return true
}

// isNewTo spares a look-up: a manifest is new to a repository that lacked its config.
func (u Uploader) isNewTo(n *image.Node, w store.Writer) bool {
	if n.Kind == image.Index {
		return slices.ContainsFunc(n.Children, func(child *image.Node) bool { return u.isNewTo(child, w) })
	}
	put, _ := u.Record.blobs.Peek(store.In(w, n.ConfigBlob.Digest))
	return put
}

// Manifest writes one manifest under a tag or digest.
func (u Uploader) Manifest(ctx context.Context, to store.Writer, ref string, manifest store.Manifest) error {
	if err := to.PutManifest(ctx, ref, manifest); err != nil {
		return err
	}
	u.Wrote(0)
	return nil
}
