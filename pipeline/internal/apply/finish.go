package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Batch is all that some plans for one destination want attached. A digest that several of them share then has its
// .sig written once, and not once for each. Its zero value is ready.
type Batch struct{ wanted sign.Batch }

// Add may sign a plan's names before the plan is carried out, so all that must come before them must be done.
func (b *Batch) Add(p plan.Plan) {
	for _, a := range p.Attach {
		b.wanted.Add(a.Repository, a.Subject.Digest, a.Wanted)
	}
}

// Join adds the plan that has been copied to a batch.
func (d *Delivery) Join(batch *Batch) { batch.Add(d.plan) }

// Finish signs what Copy stored, and then moves the tags. The outcome comes even with an error.
func (d *Delivery) Finish(ctx context.Context, batch *Batch) (Outcome, error) {
	d.Join(batch)
	var notes []string
	var tags []plan.Tag
	copied := d.changed.Load()
	err := d.attach(ctx, batch)
	if err == nil {
		notes, err = d.keep(ctx)
	}
	if err == nil {
		tags, err = d.moveTags(ctx)
	}
	outcome := d.Written()
	outcome.Tags, outcome.Notes = tags, slices.Concat(d.plan.Notes, notes)
	outcome.Content = copied || slices.ContainsFunc(tags, plan.Tag.Moves)
	return outcome, err
}

// attach does the children first, so that the top's signature stands for theirs. The top's is made meanwhile.
func (d *Delivery) attach(ctx context.Context, batch *Batch) error {
	if err := context.Cause(ctx); err != nil || len(d.plan.Attach) == 0 {
		return err
	}
	d.progress.Step("signing")
	attachAll := func(due []plan.Attachment, ready func() error) error {
		return sched.Each(due, func(_ int, a plan.Attachment) error {
			return d.to.attacher.Attach(ctx, &batch.wanted, sign.Job{
				Uploader: d.uploader, To: d.to.pool.Writer(a.Repository), Subject: a.Subject, Own: a.Identities,
				Ready: ready,
			})
		})
	}
	tops := filter.Where(d.plan.Attach, func(a plan.Attachment) bool { return a.Top })
	children := sync.OnceValue(func() error {
		err := attachAll(filter.Where(d.plan.Attach, func(a plan.Attachment) bool { return !a.Top }), nil)
		return cmp.Or(err, context.Cause(ctx))
	})
	// A top keeps its turn while it waits, so it may wait only for what is under it.
	if slices.ContainsFunc(tops, func(a plan.Attachment) bool { return a.Subject.Digest != d.top.Digest }) {
		_ = children() // reported below
	}
	if err := sched.All(children, func() error { return attachAll(tops, children) }); err != nil {
		return fmt.Errorf("storing signatures: %w", err)
	}
	return context.Cause(ctx)
}

func (d *Delivery) keep(ctx context.Context) (notes []string, err error) {
	for _, keep := range d.plan.Keep {
		steps, err := d.makeWay(ctx, keep)
		for _, step := range steps {
			if err = d.retag(ctx, step); err != nil {
				break
			}
			notes = append(notes, fmt.Sprintf("%s is kept as %s.", step.Digest, step.As.Tag))
		}
		if err != nil {
			return notes, fmt.Errorf("keeping the original: %w", err)
		}
	}
	return notes, nil
}

// makeWay lists the writes that a Keep takes, given what its tag holds now.
func (d *Delivery) makeWay(ctx context.Context, keep plan.Keep) ([]plan.Keep, error) {
	if !keep.SetAside {
		return []plan.Keep{keep}, nil
	}
	current, err := store.Lookup(ctx, d.to.pool.Writer(keep.As), keep.As.Tag)
	switch {
	case err != nil || current == keep.Digest:
		return nil, err
	case current == "":
		return []plan.Keep{keep}, nil
	}
	aside := plan.Keep{Digest: current, As: keep.As}
	aside.As.Tag = plan.SetAsideTag(keep.As.Tag, current)
	return []plan.Keep{aside, keep}, nil
}

func (d *Delivery) retag(ctx context.Context, keep plan.Keep) error {
	to := d.to.pool.Writer(keep.As)
	manifest, err := to.Manifest(ctx, keep.Digest.String())
	if err != nil {
		return err
	}
	return d.uploader.Manifest(ctx, to, keep.As.Tag, manifest)
}

func (d *Delivery) moveTags(ctx context.Context) ([]plan.Tag, error) {
	return sched.Map(d.plan.Tags, func(tag plan.Tag) (_ plan.Tag, err error) {
		to := d.to.pool.Writer(tag.Ref)
		// Somebody may have made the tag since the run began.
		if tag.State == plan.Created && !tag.Overwrite {
			tag.Current, err = store.Lookup(ctx, to, tag.Ref.Tag)
			tag.State = plan.StateOf(tag.Tag, d.top.Digest)
		}
		if err == nil && tag.Moves() {
			err = d.uploader.Manifest(ctx, to, tag.Ref.Tag, d.top)
		}
		if err != nil {
			tag.State = ""
		}
		return tag, err
	})
}
