// Package transfer moves blobs and manifests for a whole run: each digest is
// downloaded once, scanned once, uploaded once, and mounted wherever else it belongs.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/spool"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// Shared is what the images of a run have in common.
type Shared struct {
	spool *spool.Spool
	cache *scan.Cache

	scans together.Once[digest.Digest, *scan.Layer]
	// held has what a repository was seen to hold, and placed what it holds
	// now, with true for what this run put there.
	held, placed together.Once[place, bool]
	// first elects the repository that a digest is uploaded to.
	first together.Once[digest.Digest, string]
	// holders has a repository of the mirror that is known to hold each digest.
	holders sync.Map
}

// place is kept for every blob of a run, so it is small.
type place struct {
	repository unique.Handle[config.Reference]
	digest     digest.Digest
	manifest   bool
}

func blobIn(repository store.Reader, d digest.Digest) place {
	return place{unique.Make(repository.Name()), d, false}
}

// New starts a run's transfers.
func New(s *spool.Spool, cache *scan.Cache) *Shared {
	return &Shared{spool: s, cache: cache}
}

// Mover moves one image's content, and tells of what it does.
type Mover struct {
	*Shared
	Downloading spool.Progress
	// Wrote hears of every write, with the bytes that it uploaded.
	Wrote func(bytes int64)
}

// Scan gives a layer's facts, and copies the layer to the mirror repositories
// while it is read. A failed upload is not its error: the image may yet be
// refused, and Tree tries again and reports it.
func (m Mover) Scan(ctx context.Context, from store.Reader, layer ocispec.Descriptor, to []store.Writer) (facts *scan.Layer, err error) {
	err = m.withLease(from, layer, func(lease *spool.Lease) error {
		var read bool
		var uploadErr error
		err := together.All(
			func() (err error) {
				facts, read, err = m.facts(ctx, lease, layer)
				return err
			},
			func() error {
				uploadErr = m.place(ctx, from, layer, to, func() (io.ReadCloser, error) { return lease.Open(ctx) })
				return nil
			},
		)
		switch {
		case err != nil || read:
			return err
		case errors.As(uploadErr, new(*spool.SourceError)):
			return uploadErr
		case len(to) == 0: // known facts do not show that this repository still has it
			return m.Require(ctx, from, layer)
		}
		return nil
	})
	return facts, err
}

// withLease tries again if it was another image's source that failed.
func (m Mover) withLease(from store.Reader, blob ocispec.Descriptor, work func(*spool.Lease) error) error {
	lease := m.spool.Lease(from, blob, m.Downloading)
	defer lease.Release()
	const mostSources = 8
	for tries := 1; ; tries++ {
		err := work(lease)
		if failed, ok := errors.AsType[*spool.SourceError](err); !ok || failed.From == from.Name() || tries == mostSources {
			return err
		}
	}
}

func (m Mover) facts(ctx context.Context, lease *spool.Lease, layer ocispec.Descriptor) (facts *scan.Layer, read bool, err error) {
	facts, err = m.scans.Do(ctx, layer.Digest, func() (*scan.Layer, error) {
		// From here on the cache has them, and it lets go of what nobody uses.
		defer m.scans.Forget(layer.Digest)
		if known := m.cache.Get(layer.Digest); known != nil {
			return known, nil
		}
		body, err := lease.Open(ctx)
		if err != nil {
			return nil, err
		}
		scanned, err := scan.Read(body)
		if err == nil {
			m.cache.Put(layer.Digest, scanned)
			read = lease.FromOwnSource()
		}
		return scanned, err
	})
	return facts, read, err
}

// Has reports whether a repository holds a blob, asking it once.
func (s *Shared) Has(ctx context.Context, repository store.Reader, blob ocispec.Descriptor) (bool, error) {
	return s.held.Do(ctx, blobIn(repository, blob.Digest), func() (bool, error) { return repository.HasBlob(ctx, blob) })
}

// Require fails with store.ErrNotFound if a repository lacks a blob.
func (s *Shared) Require(ctx context.Context, from store.Reader, blob ocispec.Descriptor) error {
	has, err := s.Has(ctx, from, blob)
	if err == nil && !has {
		return fmt.Errorf("the blob %s in %s: %w", blob.Digest, from.Name(), store.ErrNotFound)
	}
	return err
}

// Blob copies a blob to the repositories that lack it. Its content is taken
// from data if that is not nil.
func (m Mover) Blob(ctx context.Context, from store.Reader, blob ocispec.Descriptor, data []byte, to []store.Writer) error {
	if data != nil {
		return m.place(ctx, nil, blob, to, store.FromBytes(data))
	}
	return m.withLease(from, blob, func(lease *spool.Lease) error {
		return m.place(ctx, from, blob, to, func() (io.ReadCloser, error) { return lease.Open(ctx) })
	})
}

func (m Mover) place(ctx context.Context, from store.Reader, blob ocispec.Descriptor, to []store.Writer, open store.Opener) error {
	// Every repository is asked first: one that has it spares the others an upload.
	has := make([]bool, len(to))
	if err := together.Each(to, func(i int, w store.Writer) (err error) {
		if has[i], err = m.Has(ctx, w, blob); has[i] {
			m.holders.Store(blob.Digest, w.Name().Repository)
		}
		return err
	}); err != nil || !slices.Contains(has, false) {
		return err
	}
	return together.Each(to, func(i int, w store.Writer) error {
		if has[i] {
			return nil
		}
		_, err := m.placed.Do(ctx, blobIn(w, blob.Digest), func() (bool, error) {
			return true, m.put(ctx, from, blob, w, open)
		})
		return err
	})
}

func (m Mover) put(ctx context.Context, from store.Reader, blob ocispec.Descriptor, to store.Writer, open store.Opener) error {
	upload := func(sibling string) error {
		var sent atomic.Int64
		err := to.PutBlob(ctx, blob, sibling, func() (io.ReadCloser, error) {
			sent.Store(blob.Size)
			return open()
		})
		if err == nil {
			m.Wrote(sent.Load())
		}
		return err
	}
	own := to.Name().Repository
	holder, err := m.first.Do(ctx, blob.Digest, func() (string, error) {
		known, _ := m.holders.Load(blob.Digest)
		sibling, _ := known.(string)
		if from != nil && from.Name().Host != "" && from.Name().Host == to.Name().Host {
			sibling = cmp.Or(sibling, from.Name().Repository)
		}
		return own, upload(sibling)
	})
	if err != nil || holder == own {
		return err
	}
	return upload(holder)
}
