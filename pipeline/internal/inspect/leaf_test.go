package inspect_test

import (
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// watched notes when each blob was asked for, and has none. Its clock is synctest's.
type watched struct {
	store.Reader
	mu    sync.Mutex
	asked map[digest.Digest]time.Time
}

func (w *watched) Blob(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked[blob.Digest] = time.Now()
	return nil, store.ErrNotFound
}

type unheard struct{ stage.Progress }

func (unheard) Downloaded(_, _ int64) {}

func TestOnlyALongLayerHasAHeadStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, want := range map[int]bool{1 << 20: false, 3 << 20: true} {
			built := Image{Entry: "linux/amd64", Layers: []Blob{PlainLayer(Data("data", make([]byte, size)))}}.Build()
			dir := t.TempDir()
			WriteFiles(dir, LayoutFiles("app:1", built)...)
			from := &watched{
				Reader: layout.NewDisk(t.Context(), layout.Options{}).Reader(config.Reference{Layout: dir}),
				asked:  map[digest.Digest]time.Time{},
			}
			var underWay time.Time
			in := inspect.Inspector{
				Fetcher:  blob.NewFetcher(spool.New(t.TempDir(), 8<<20), blob.Options{Memory: sched.NewBudget(64 << 20)}),
				Progress: unheard{}, UnderWay: func() { underWay = time.Now() },
			}
			Must(in.Leaf(t.Context(), Must(image.Load(t.Context(), from, built.Digest.String()))))
			config, layer := from.asked[built.Blobs[0].Digest], from.asked[built.Blobs[1].Digest]
			if layer.IsZero() || config.After(layer) != want || !underWay.Equal(config) {
				t.Errorf("a layer of %d bytes was asked for at %v, its config at %v, and the rest at %v", size, layer, config, underWay)
			}
		}
	})
}
