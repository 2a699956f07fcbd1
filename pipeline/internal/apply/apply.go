// Package apply carries out plans. It is the only code that writes to a mirror:
// it runs a plan's steps in their order, and decides nothing.
package apply

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
)

// Signing says who signs on a destination, and how.
type Signing = sign.Settings

// Destination is one mirror, with its own record of the blobs and signatures that it has.
type Destination struct {
	address  config.Mirror
	pool     *pool.Pool
	record   *transfer.Record
	attacher *sign.Attacher
}

// Open contacts nobody.
func Open(address config.Mirror, pool *pool.Pool, fetcher *blob.Fetcher, signing Signing) *Destination {
	return &Destination{
		address: address, pool: pool, record: transfer.NewRecord(fetcher),
		attacher: &sign.Attacher{Settings: signing},
	}
}

// Sharing bounds what the destination's copying takes of the spool. It must come before any delivery.
func (d *Destination) Sharing(share *spool.Share) *Destination {
	d.record.Share = share
	return d
}

// Noting has the destination note each gap before it fills it. It asks about a manifest just for that only if the
// manifest is listed. It must come before any delivery.
func (d *Destination) Noting(gaps *store.Gaps, listed map[digest.Digest]bool) *Destination {
	d.record.Gaps, d.record.Listed = gaps, listed
	return d
}

// KnownBlobs reads the blobs that the run has seen or put on the destination, wherever they are there. It has no other.
func (d *Destination) KnownBlobs() store.Reader {
	return knownBlobs{d.pool.ReaderToPush(d.address.At("")), d}
}

type knownBlobs struct {
	store.Reader
	on *Destination
}

func (k knownBlobs) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	repository, known := k.on.record.Holder(blob.Digest)
	if !known {
		return nil, store.ErrNotFound
	}
	ref := k.Name()
	ref.Repository = repository
	return k.on.pool.ReaderToPush(ref).Blob(ctx, blob)
}

// Mirror is the destination for the stages that read it. They share the token that pushes.
func (d *Destination) Mirror() resolve.Mirror {
	return resolve.Mirror{Address: d.address, Open: d.pool.ReaderToPush}
}

// Delivery carries out one image's plans on one destination, and counts what it writes.
type Delivery struct {
	to       *Destination
	progress stage.Progress
	uploader transfer.Uploader

	// early is shared by the uploads that began before there was a plan. They end with open.
	early sync.RWMutex
	open  context.Context //nolint:containedctx // it is the delivery's own life
	close context.CancelFunc

	changed, content atomic.Bool
	bytes            atomic.Int64
}

// Begin starts a delivery, which must be ended.
func (d *Destination) Begin(listener stage.Progress) *Delivery {
	delivery := &Delivery{to: d, progress: listener}
	delivery.open, delivery.close = context.WithCancel(context.Background())
	delivery.uploader = transfer.Uploader{Record: d.record, Downloading: listener.Downloaded, Wrote: func(bytes int64) {
		delivery.content.Store(true)
		delivery.wrote(bytes)
	}}
	return delivery
}

func (d *Delivery) wrote(bytes int64) {
	d.changed.Store(true)
	d.bytes.Add(bytes)
}

// Sink uploads blobs before there is a plan, since a blob that nothing names harms nobody. firstVisit means that
// the repositories most likely hold nothing yet.
func (d *Delivery) Sink(repositories []config.Reference, firstVisit bool) blob.Sink {
	uploader := d.uploader
	uploader.FirstVisit = firstVisit
	upload := uploader.Sink(filter.Map(repositories, d.to.pool.Writer))
	return func(ctx context.Context, from store.Reader, desc ocispec.Descriptor, open store.Opener) error {
		d.early.RLock()
		defer d.early.RUnlock()
		if err := d.open.Err(); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(d.open, cancel)()
		return upload(ctx, from, desc, open)
	}
}

// Written is what a delivery wrote, or what a plan would.
type Written struct {
	Changed bool
	// Content means more than signatures and other attachments.
	Content bool
	// Bytes is the size of the blobs that were uploaded.
	Bytes int64
}

// Plus adds up what two deliveries of one image wrote.
func (w Written) Plus(other Written) Written {
	return Written{w.Changed || other.Changed, w.Content || other.Content, w.Bytes + other.Bytes}
}

// End stops the early uploads that no plan has waited for.
func (d *Delivery) End() Written {
	d.close()
	d.early.Lock()
	defer d.early.Unlock()
	return Written{d.changed.Load(), d.content.Load(), d.bytes.Load()}
}
