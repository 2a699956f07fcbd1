package blob

import (
	"context"
	"fmt"
	"io"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// The hung sink never lets go by itself, so the test ends only if the spool does not fill up with its blobs.
func TestAMirrorThatHangsKeepsOnlyHalfOfTheSpool(t *testing.T) {
	const blobs, size, fits = 20, 100, 4
	dir, hung := t.TempDir(), make(chan struct{})
	defer close(hung)
	from := layout.NewDisk(t.Context(), layout.Options{}).Reader(config.Reference{Layout: dir})
	fetcher := NewFetcher(spool.New(t.TempDir(), fits*size), Options{})
	var received int64
	healthy := func(_ context.Context, _ store.Reader, _ ocispec.Descriptor, open store.Opener) error {
		received += fixture.Must(io.Copy(io.Discard, fixture.Must(open())))
		return nil
	}
	hanging := func(context.Context, store.Reader, ocispec.Descriptor, store.Opener) error {
		<-hung
		return nil
	}
	ignore := func(_, _ int64) {}
	for i := range blobs {
		blob := fixture.NewBlob("", fmt.Appendf(nil, "%*d", size, i))
		fixture.WriteFiles(dir, fixture.Data(layout.BlobPath(blob.Digest), blob.Content))
		both := fetcher.Tee([]Sink{hanging, healthy}, ignore)
		fixture.Check(fetcher.Pass(t.Context(), Source{blob.Descriptor, from, ignore}, both))
	}
	if received != blobs*size {
		t.Errorf("the healthy mirror got %d bytes", received)
	}
}
