// Package transfer uploads blobs and manifests to one mirror. Each digest is
// uploaded once in a run, and mounted in any other repository that needs it.
package transfer

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Record is what one mirror is known to hold. All of a run's images share it.
type Record struct {
	// Share may be nil.
	Share *spool.Share
	// Gaps hears of what the mirror lacks, before that is written. Listed has the manifests for which that is worth a
	// request, and may be nil.
	Gaps    *store.Gaps
	Listed  map[digest.Digest]bool
	fetcher *blob.Fetcher

	// blobs and manifests have what is in place, with true for what this run put there.
	blobs, manifests sched.Once[store.Place, bool]
	// first elects the repository that a digest is uploaded to.
	first sched.Once[digest.Digest, string]
	// holders maps a digest to a repository that is known to hold it.
	holders sync.Map
}

// NewRecord starts a run's uploads to one mirror.
func NewRecord(fetcher *blob.Fetcher) *Record { return &Record{Gaps: &store.Gaps{}, fetcher: fetcher} }

// Holder names a repository that is known to hold a blob, without a request.
func (r *Record) Holder(blob digest.Digest) (repository string, known bool) {
	if held, found := r.holders.Load(blob); found {
		return held.(string), true
	}
	return r.first.Peek(blob)
}

// Uploader uploads one image's content, and tells of what it does.
type Uploader struct {
	Record      *Record
	Downloading spool.Progress
	// Wrote hears of every write, with the bytes that it uploaded.
	Wrote func(bytes int64)
	// FirstVisit means that the repositories most likely hold nothing yet, so small blobs are sent without asking.
	FirstVisit bool
}

// Has reports whether a repository holds a blob now. Only a yes is remembered: this run or another publisher may
// have uploaded the blob since a no.
func (u Uploader) Has(ctx context.Context, repository store.Reader, desc ocispec.Descriptor) (bool, error) {
	if _, uploaded := u.Record.blobs.Peek(store.In(repository, desc.Digest)); uploaded {
		return true, nil
	}
	if had, err := u.Record.fetcher.Has(ctx, repository, desc); had || err != nil {
		return had, err
	}
	return repository.HasBlob(ctx, desc)
}

// Blob copies a blob to the repositories that lack it. Its content is taken
// from data if that is not nil.
func (u Uploader) Blob(
	ctx context.Context, from store.Reader, desc ocispec.Descriptor, data []byte, to []store.Writer,
) error {
	if data != nil {
		return u.place(ctx, nil, desc, to, store.FromBytes(data))
	}
	release, err := u.Record.Share.Acquire(ctx, desc.Size)
	if err != nil {
		return err
	}
	defer release()
	return u.Record.fetcher.Pass(ctx, blob.Source{Descriptor: desc, From: from, Progress: u.Downloading}, u.Sink(to))
}

// NewBlob uploads content that was made just now, without asking whether the repository has it.
func (u Uploader) NewBlob(ctx context.Context, desc ocispec.Descriptor, data []byte, to store.Writer) error {
	_, err := u.Record.blobs.Do(ctx, store.In(to, desc.Digest), func() (bool, error) {
		return true, u.put(ctx, nil, desc, to, store.FromBytes(data))
	})
	return err
}

// Brought reports whether this run has put a manifest in a repository.
func (u Uploader) Brought(repository store.Reader, manifest digest.Digest) bool {
	put, _ := u.Record.manifests.Peek(store.In(repository, manifest))
	return put
}

// Sink uploads the blobs that it is offered to the repositories that lack them.
func (u Uploader) Sink(to []store.Writer) blob.Sink {
	return func(ctx context.Context, from store.Reader, desc ocispec.Descriptor, open store.Opener) error {
		return u.place(ctx, from, desc, to, open)
	}
}

func (u Uploader) place(
	ctx context.Context, from store.Reader, desc ocispec.Descriptor, to []store.Writer, open store.Opener,
) error {
	if u.maySendUnasked(from, desc, to) {
		if err := u.sendUnasked(ctx, desc, to[0], open); err != nil {
			return err
		}
	}
	// Every repository is asked first: one that has it spares the others an upload.
	has, err := sched.Map(to, func(w store.Writer) (bool, error) {
		if _, isPlaced := u.Record.blobs.Peek(store.In(w, desc.Digest)); isPlaced {
			return true, nil
		}
		has, err := u.Record.fetcher.Has(ctx, w, desc)
		if has {
			u.Record.holders.Store(desc.Digest, w.Name().Repository)
		}
		return has, err
	})
	if err != nil || !slices.Contains(has, false) {
		return err
	}
	return sched.Each(to, func(i int, w store.Writer) error {
		if has[i] {
			return nil
		}
		u.Record.Gaps.NoteBlob(w, desc)
		_, err := u.Record.blobs.Do(ctx, store.In(w, desc.Digest), func() (bool, error) {
			return true, u.put(ctx, from, desc, w, open)
		})
		return err
	})
}

func (u Uploader) put(
	ctx context.Context, from store.Reader, desc ocispec.Descriptor, to store.Writer, open store.Opener,
) error {
	upload := func(mountFrom string) error {
		var sent atomic.Int64
		err := to.PutBlob(ctx, desc, mountFrom, func() (io.ReadCloser, error) {
			sent.Store(desc.Size)
			return open()
		})
		if err == nil {
			u.Wrote(sent.Load())
		}
		return err
	}
	own := to.Name().Repository
	holder, err := u.Record.first.Do(ctx, desc.Digest, func() (string, error) {
		known, _ := u.Record.holders.Load(desc.Digest)
		mountFrom, _ := known.(string)
		if sharesHost(from, to) {
			mountFrom = cmp.Or(mountFrom, from.Name().Repository)
		}
		return own, upload(mountFrom)
	})
	if err != nil || holder == own {
		return err
	}
	return upload(holder)
}

// sharesHost reports whether a source, which may be nil, is on the mirror's own registry.
func sharesHost(from store.Reader, to store.Writer) bool {
	return from != nil && from.Name().Host != "" && from.Name().Host == to.Name().Host
}
