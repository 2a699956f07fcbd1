package inspect

import (
	"context"
	"errors"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Estimator foresees a run's uploads to one mirror.
type Estimator struct {
	Fetcher *blob.Fetcher
	// counted has the digests that another image would upload.
	counted sync.Map
}

// Uploads lists the leaves' blobs that none of the tags' repositories has, so that they
// cannot be mounted. It lists each blob once in a run.
func (e *Estimator) Uploads(
	ctx context.Context, leaves []*image.Node, tags []resolve.Tag,
) ([]ocispec.Descriptor, error) {
	blobs := image.BlobsOf(leaves)
	uploads, err := sched.Map(blobs, func(blob ocispec.Descriptor) (none ocispec.Descriptor, err error) {
		for _, group := range resolve.ByRepository(tags) {
			// A repository that does not exist yet may refuse the question.
			has, err := e.Fetcher.Has(ctx, group[0].Reader, blob)
			if has || err != nil && !errors.Is(err, store.ErrDenied) {
				return none, err
			}
		}
		if _, counted := e.counted.LoadOrStore(blob.Digest, true); counted {
			return none, nil
		}
		return blob, nil
	})
	return slices.DeleteFunc(uploads, func(blob ocispec.Descriptor) bool { return blob.Digest == "" }), err
}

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
