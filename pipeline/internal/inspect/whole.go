package inspect

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Whole reads a tree's manifests, sees that its blobs are there, and lists its
// platforms. It is for an image that is copied as it is, so it reads no layer.
func Whole(ctx context.Context, fetcher *blob.Fetcher, root *image.Node) (rows []lock.Platform, err error) {
	if err := root.ReadAll(ctx); err != nil {
		return nil, err
	}
	err = sched.Each(root.Leaves(), func(_ int, leaf *image.Node) error { return RequireBlobs(ctx, fetcher, leaf) })
	if err != nil {
		return nil, err
	}
	if err := root.ReadConfig(ctx); err != nil {
		return nil, err
	}
	for _, leaf := range image.Images(root) {
		rows = append(rows, lock.Platform{Platform: leaf.Platform().String(), Digest: leaf.Digest})
	}
	return rows, nil
}

// RequireBlobs fails with store.ErrNotFound if one of an image's blobs is gone.
func RequireBlobs(ctx context.Context, fetcher *blob.Fetcher, leaf *image.Node) error {
	return sched.Each(leaf.Blobs(), func(_ int, blob ocispec.Descriptor) error {
		return fetcher.Require(ctx, leaf.From, blob)
	})
}
