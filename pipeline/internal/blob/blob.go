// Package blob reads blobs for a whole run. Each is downloaded once, scanned
// once, and asked for once in each repository.
package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Fetcher is what the images of a run have in common.
type Fetcher struct {
	spool  *spool.Spool
	cache  *scan.Cache
	spill  *scan.Spill
	memory *sched.Budget
	scan   func(context.Context, func() (scan.Download, error)) (*scan.Layer, error)

	// keySuffix keeps the facts of a scanner that identifies apart from the others in the cache.
	keySuffix string

	scans sched.Once[digest.Digest, *scan.Layer]
	// seen has what each repository answered when it was asked for a blob.
	seen sched.Once[store.Place, bool]
}

// Options are what the fetchers of a run share. Each may be nil.
type Options struct {
	Cache  *scan.Cache
	Spill  *scan.Spill
	Memory *sched.Budget
}

// NewFetcher starts a run's downloads.
func NewFetcher(s *spool.Spool, options Options) *Fetcher {
	if options.Memory == nil {
		options.Memory = sched.ProcessBudget()
	}
	scanner := scan.Scanner{Memory: options.Memory, Spill: options.Spill}
	return &Fetcher{spool: s, cache: options.Cache, spill: options.Spill, memory: options.Memory, scan: scanner.Scan}
}

// Identifying is a fetcher of the same run whose scans are for scan.Compare.
func (f *Fetcher) Identifying() *Fetcher {
	scanner := scan.Scanner{Memory: f.memory, Spill: f.spill, Identifies: true}
	return &Fetcher{
		spool: f.spool, cache: f.cache, spill: f.spill, memory: f.memory, scan: scanner.Scan, keySuffix: " identified",
	}
}

// Source is a blob to read, and who hears of its download.
type Source struct {
	ocispec.Descriptor
	From     store.Reader
	Progress spool.Progress
}

// Sink takes a blob's bytes, if it wants them. That is how uploads start before a verdict.
type Sink func(ctx context.Context, from store.Reader, blob ocispec.Descriptor, open store.Opener) error

// Scan gives a layer's facts, and passes the layer to the sink, which may be nil,
// while it is read. The sink's failure is not its error: the image may yet be
// refused, and otherwise its delivery tries again and reports it.
func (f *Fetcher) Scan(ctx context.Context, layer Source, sink Sink) (facts *scan.Layer, err error) {
	err = f.withLease(layer, func(lease *spool.Lease) error {
		var downloaded bool
		var sinkErr error
		err := sched.All(
			func() (err error) {
				facts, downloaded, err = f.facts(ctx, lease, layer.Descriptor)
				return err
			},
			func() error {
				if sink != nil {
					sinkErr = sink(ctx, layer.From, layer.Descriptor, opener(ctx, lease))
				}
				return nil
			},
		)
		switch {
		case err != nil || downloaded:
			return err
		case errors.As(sinkErr, new(*spool.SourceError)):
			return sinkErr
		case sink == nil: // known facts do not show that this repository still has it
			return f.Require(ctx, layer.From, layer.Descriptor)
		}
		return nil
	})
	return facts, err
}

// Pass offers a blob to a sink. It is downloaded only if the sink opens it.
func (f *Fetcher) Pass(ctx context.Context, blob Source, sink Sink) error {
	return f.withLease(blob, func(lease *spool.Lease) error {
		return sink(ctx, blob.From, blob.Descriptor, opener(ctx, lease))
	})
}

func opener(ctx context.Context, lease *spool.Lease) store.Opener {
	return func() (io.ReadCloser, error) { return lease.Open(ctx) }
}

// withLease tries again if the blob was damaged on its way, or if it was another image's source that failed.
func (f *Fetcher) withLease(blob Source, work func(*spool.Lease) error) error {
	lease := f.spool.Lease(blob.From, blob.Descriptor, blob.Progress)
	defer lease.Release()
	const maxSources = 8
	for tries := 1; ; tries++ {
		err := store.RetryDamaged(func() error { return work(lease) })
		failed, ok := errors.AsType[*spool.SourceError](err)
		if !ok || failed.From == blob.From.Name() || tries == maxSources {
			return err
		}
	}
}

// facts also reports whether the layer came from the lease's own repository just now.
func (f *Fetcher) facts(
	ctx context.Context, lease *spool.Lease, layer ocispec.Descriptor,
) (facts *scan.Layer, downloaded bool, err error) {
	// Only a download shows that a manifest has a layer's size wrong, so facts hold for one size alone.
	key := digest.FromString(fmt.Sprint(layer.Digest, " ", layer.Size, f.keySuffix))
	facts, err = f.scans.Do(ctx, key, func() (_ *scan.Layer, err error) {
		defer fault.Recover(&err, "scanning the layer "+layer.Digest.String())
		if known := f.cache.Get(key); known != nil {
			return known, nil
		}
		scanned, err := f.scan(ctx, func() (scan.Download, error) {
			body, err := lease.Open(ctx)
			return scan.Download{Reader: body, Ended: lease.Ended()}, err
		})
		if err == nil {
			f.cache.Put(key, scanned)
			downloaded = lease.FromOwnSource()
		}
		return scanned, err
	})
	return facts, downloaded, err
}

// Has reports whether a repository held a blob when it was first asked.
func (f *Fetcher) Has(ctx context.Context, repository store.Reader, blob ocispec.Descriptor) (bool, error) {
	place := store.In(repository, blob.Digest)
	return f.seen.Do(ctx, place, func() (bool, error) { return repository.HasBlob(ctx, blob) })
}

// Require fails with store.ErrNotFound if a repository lacks a blob.
func (f *Fetcher) Require(ctx context.Context, from store.Reader, blob ocispec.Descriptor) error {
	has, err := f.Has(ctx, from, blob)
	if err == nil && !has {
		return fmt.Errorf("the blob %s in %s: %w", blob.Digest, from.Name(), store.ErrNotFound)
	}
	return err
}

// Memory is the run's budget.
func (f *Fetcher) Memory() *sched.Budget { return f.memory }

// WithFiles merges scanned layers once the budget has room. look must neither keep the file system nor wait.
func (f *Fetcher) WithFiles(ctx context.Context, layers []*scan.Layer, look func(*scan.FileSystem)) (err error) {
	stopped := f.memory.Merging(ctx, scan.MergedBytes(layers), func() {
		files := scan.Merge(layers)
		if err = files.Err(); err == nil {
			look(files)
		}
	})
	return cmp.Or(stopped, err)
}

// Tee offers each blob to several sinks at once, and returns when the first of them has it. The others go on alone
// while the spool can spare the room, so that no mirror waits for another.
func (f *Fetcher) Tee(sinks []Sink, progress spool.Progress) Sink {
	if len(sinks) == 1 {
		return sinks[0]
	}
	return func(ctx context.Context, from store.Reader, blob ocispec.Descriptor, _ store.Opener) (err error) {
		lease := f.spool.Lease(from, blob, progress)
		uploads, stop := context.WithCancel(ctx)
		results := make(chan error, len(sinks))
		var group sync.WaitGroup
		for _, sink := range sinks {
			group.Go(func() { results <- sink(uploads, from, blob, opener(ctx, lease)) })
		}
		for range sinks {
			failure := <-results
			if failure == nil {
				err = nil
				break
			}
			err = errors.Join(err, failure)
		}
		waitForAll := func() {
			group.Wait()
			stop()
		}
		if !lease.ReleaseAfter(waitForAll) {
			stop()
		}
		return err
	}
}
