package blob

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

func TestAPanicInAScanFailsOnlyThoseWhoWantThatLayer(t *testing.T) {
	bad, good := fixture.NewBlob("", []byte("crash")), fixture.NewBlob("", []byte("fine"))
	dir := t.TempDir()
	for _, blob := range []fixture.Blob{bad, good} {
		fixture.WriteFiles(dir, fixture.Data(layout.BlobPath(blob.Digest), blob.Content))
	}
	from := fixture.Must(pool.New(t.Context(), registry.Options{}, layout.Options{})).Reader(config.Reference{Layout: dir})
	fetcher := NewFetcher(spool.New(t.TempDir(), 1<<20), Options{})
	fetcher.scan = func(_ context.Context, open func() (scan.Download, error)) (*scan.Layer, error) {
		if string(fixture.Must(io.ReadAll(fixture.Must(open())))) == "crash" {
			panic("index out of range")
		}
		return &scan.Layer{}, nil
	}
	layers := []fixture.Blob{bad, good, bad, good}
	failures := make([]error, len(layers))
	_ = sched.Each(layers, func(i int, layer fixture.Blob) error {
		_, failures[i] = fetcher.Scan(t.Context(), Source{layer.Descriptor, from, func(_, _ int64) {}}, nil)
		return nil
	})
	for i, err := range failures {
		crashed := err != nil && strings.Contains(err.Error(), "crashed while scanning the layer "+bad.Digest.String())
		if crashed != (layers[i].Digest == bad.Digest) || !crashed && err != nil {
			t.Errorf("layer %d: got %v", i, err)
		}
	}
}
