package blob

import (
	"context"
	"errors"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Tee offers each blob to several sinks at once, of which any may be nil. It is nil if all are.
func Tee(sinks []Sink) Sink {
	sinks = filter.Where(sinks, func(sink Sink) bool { return sink != nil })
	if len(sinks) == 0 {
		return nil
	}
	return func(ctx context.Context, from store.Reader, blob ocispec.Descriptor, open store.Opener) error {
		failures := make([]error, len(sinks))
		var group sync.WaitGroup
		for i, sink := range sinks {
			group.Go(func() { failures[i] = sink(ctx, from, blob, open) })
		}
		group.Wait()
		return errors.Join(failures...)
	}
}
