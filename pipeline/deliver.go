package pipeline

import (
	"cmp"
	"context"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// This file takes the commands' plans through apply, side by side.

// planWithHeldTags first reads the tags that stay at another digest, so that they stay signed.
func planWithHeldTags(ctx context.Context, request plan.Request) (_ plan.Plan, err error) {
	if request.Signing != nil {
		request.Pinned = map[string]*image.Node{}
		for _, tag := range plan.KeepSigned(request.Image.Tags, request.Root.Digest) {
			if request.Pinned[tag.Name], err = image.LoadAll(ctx, tag.Reader, tag.Current.String()); err != nil {
				return plan.Plan{}, err
			}
		}
	}
	return plan.Publish(request), nil
}

// delivered is an image that is on the first mirror by digest, and waits to be signed and tagged.
type delivered struct {
	task *run.Task
	// delivery is nil if the first mirror needs nothing more, and only the rest does.
	delivery *apply.Delivery
	tags     []plan.Tag
	// summary is what is said of the image if it fails, and success if it does not.
	summary stage.Summary
	success run.Outcome
	// entry is what the lock will say of the names that get the image, and names has that with their histories.
	entry lock.Entry
	names []*serving
	rest  rest
}

func (d *delivered) fail(ctx context.Context, written apply.Outcome, err error) {
	d.task.End(ctx, run.Outcome{Summary: d.summary, Written: written.Plus(d.success.Written)}, err)
}

// finish takes a batch to its end, and with it the tasks. It keeps the names' old digests, signs the new ones, moves
// the tags, and then sees to the replicas.
func (r restorer) finish(ctx context.Context, batch []*delivered) {
	pending := func(d *delivered) bool { return !d.task.Ended() }
	copied := filter.Where(batch, func(d *delivered) bool { return d.delivery != nil })
	var names []*serving
	for _, d := range copied {
		d.names = r.advance(d.task, d.tags, d.entry)
		names = append(names, d.names...)
	}
	r.keepHistories(ctx, r.mirrors[0], names)
	var wanted apply.Batch
	for _, d := range copied {
		d.join(ctx, &wanted)
	}
	sideBySide(r, r.mirrors[0], filter.Where(copied, pending), func(d *delivered) { d.signAndTag(ctx, &wanted) })

	batch = filter.Where(batch, pending)
	conclusions := make([]*conclusion, len(batch))
	for i, d := range batch {
		conclusions[i] = &conclusion{task: d.task, rest: d.rest, outcome: d.success}
	}
	r.concludeAll(ctx, conclusions)
	for i, c := range conclusions {
		// An archive without a lock has nothing to add to ours.
		if batch[i].delivery != nil && batch[i].entry.Source == "" {
			c.outcome.Entries = nil
		}
		c.task.End(ctx, c.outcome, c.err)
	}
}

// join ends the task instead if a history could not be kept, since a name's signature stands for its history.
func (d *delivered) join(ctx context.Context, wanted *apply.Batch) {
	var err error
	d.success.Entries = map[string]lock.Entry{}
	for _, s := range d.names {
		d.success.Entries[s.tag.Name], d.success.Written = s.entry, d.success.Written.Plus(s.written)
		err = cmp.Or(err, s.err)
	}
	if err != nil {
		d.fail(ctx, d.delivery.Written(), err)
		return
	}
	d.delivery.Join(wanted)
}

func (d *delivered) signAndTag(ctx context.Context, wanted *apply.Batch) {
	written, err := d.delivery.Finish(ctx, wanted)
	if err != nil {
		d.fail(ctx, written, err)
		return
	}
	// Somebody may have made a tag meanwhile that may not be overwritten.
	for _, tag := range plan.In(written.Tags, plan.Held) {
		if d.success.Entries[tag.Name].Digest != tag.Current {
			delete(d.success.Entries, tag.Name)
		}
	}
	d.success.Written = d.success.Written.Plus(written)
}
