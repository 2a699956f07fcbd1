package patch

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// blobs is a repository that has all of a patched image's layers, without a copy of any: the
// original's, the new base's, and the patch's own.
type blobs struct {
	store.Reader
	dir       string
	elsewhere map[digest.Digest]store.Reader
	files     map[digest.Digest]string
}

func newBlobs(original *image.Node, dir string) *blobs {
	return &blobs{original.From, dir, map[digest.Digest]store.Reader{}, map[digest.Digest]string{}}
}

// Name is not the original's, or the run would remember that its repository has the new layers.
func (b *blobs) Name() config.Reference { return config.Reference{Layout: b.dir} }

func (b *blobs) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if name := b.files[blob.Digest]; name != "" {
		return os.Open(name)
	}
	return cmp.Or(b.elsewhere[blob.Digest], b.Reader).Blob(ctx, blob)
}

func (b *blobs) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	if b.files[blob.Digest] != "" {
		return true, nil
	}
	return cmp.Or(b.elsewhere[blob.Digest], b.Reader).HasBlob(ctx, blob)
}
