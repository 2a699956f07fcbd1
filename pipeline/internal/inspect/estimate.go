package inspect

import (
	"context"
	"errors"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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
	var blobs []ocispec.Descriptor
	for _, leaf := range leaves {
		blobs = append(blobs, leaf.Blobs()...)
	}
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

// AllHold reports whether each of the tags' repositories has every manifest and blob of a tree.
func (e *Estimator) AllHold(ctx context.Context, root *image.Node, tags []resolve.Tag) (bool, error) {
	var checks []func() (bool, error)
	for _, group := range resolve.ByRepository(tags) {
		repository := group[0].Reader
		for n := range root.All() {
			checks = append(checks, func() (bool, error) {
				found, err := store.Lookup(ctx, repository, n.Digest.String())
				return found != "", err
			})
			for _, blob := range n.Blobs() {
				checks = append(checks, func() (bool, error) { return e.Fetcher.Has(ctx, repository, blob) })
			}
		}
	}
	present, err := sched.Map(checks, func(check func() (bool, error)) (bool, error) { return check() })
	return !slices.Contains(present, false), err
}
