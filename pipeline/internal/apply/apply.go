// Package apply carries out plans. It is the only code that writes to a mirror:
// content goes first, by digest, then signatures, and tags move last.
package apply

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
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

// Mirror is the destination for the stages that read it. They share the token that pushes.
func (d *Destination) Mirror() resolve.Mirror {
	return resolve.Mirror{
		Address: d.address,
		Open:    func(ref config.Reference) store.Reader { return d.pool.Writer(ref) },
	}
}

// Delivery takes one image to one destination: Copy, and then Finish.
type Delivery struct {
	to       *Destination
	progress stage.Progress
	uploader transfer.Uploader

	// plan has lost its tree, so that many deliveries can wait to be signed. root is what the tags get.
	plan plan.Plan
	root store.Manifest

	changed atomic.Bool
	bytes   atomic.Int64
}

// Begin starts a delivery.
func (d *Destination) Begin(listener stage.Progress) *Delivery {
	delivery := &Delivery{to: d, progress: listener}
	delivery.uploader = transfer.Uploader{Record: d.record, Downloading: listener.Downloaded, Wrote: func(bytes int64) {
		delivery.changed.Store(true)
		delivery.bytes.Add(bytes)
	}}
	return delivery
}

// Sink uploads blobs before there is a plan, since a blob that nothing names harms nobody.
// It is nil if there is no repository.
func (d *Delivery) Sink(repositories []config.Reference) blob.Sink {
	if len(repositories) == 0 {
		return nil
	}
	return d.uploader.Sink(filter.Map(repositories, d.to.pool.Writer))
}

// Copy stores the plan's tree by digest.
func (d *Delivery) Copy(ctx context.Context, p plan.Plan) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	d.plan = p
	d.root = p.Root.Manifest
	d.plan.Root = nil
	d.progress.Step("pushing")
	if p.RootByDigest {
		return d.uploader.Tree(ctx, p.Root, filter.Map(p.Copy, d.to.pool.Writer))
	}
	return d.uploader.Contents(ctx, p.Root, filter.Map(p.Copy, d.to.pool.Writer))
}

// Outcome is what a delivery wrote.
type Outcome struct {
	// Tags has the state of each tag that was reached.
	Tags    []plan.Tag
	Notes   []string
	Changed bool
	// Content means that more was written than signatures and other attachments.
	Content bool
	// Bytes is the size of the blobs that were uploaded.
	Bytes int64
}

// Written is the outcome of a delivery that ends before Finish.
func (d *Delivery) Written() Outcome {
	return Outcome{Changed: d.changed.Load(), Content: d.changed.Load(), Bytes: d.bytes.Load()}
}

// Plus adds up the outcomes of two deliveries of one image.
func (o Outcome) Plus(other Outcome) Outcome {
	return Outcome{
		Tags: slices.Concat(o.Tags, other.Tags), Notes: slices.Concat(o.Notes, other.Notes),
		Changed: o.Changed || other.Changed, Content: o.Content || other.Content, Bytes: o.Bytes + other.Bytes,
	}
}
