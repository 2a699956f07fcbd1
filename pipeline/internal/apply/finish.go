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
	copied := d.changed.Load()
	tags, notes, err := d.signAndTag(ctx, batch)
	outcome := d.Written()
	outcome.Tags = tags
	outcome.Notes = slices.Concat(d.plan.Notes, notes)
	outcome.Content = copied || slices.ContainsFunc(tags, plan.Tag.Moves)
	return outcome, err
}

func (d *Delivery) signAndTag(ctx context.Context, batch *Batch) (tags []plan.Tag, notes []string, err error) {
	if err := d.attach(ctx, batch); err != nil {
		return nil, nil, err
	}
	for _, keep := range d.plan.Keep {
		kept, err := d.keep(ctx, keep)
		notes = append(notes, kept...)
		if err != nil {
			return nil, notes, fmt.Errorf("keeping the original: %w", err)
		}
	}
	tags, err = sched.Map(d.plan.Tags, func(tag plan.Tag) (plan.Tag, error) { return d.moveTag(ctx, tag) })
	return tags, notes, err
}

// attach does the children first, so that the root's signature stands for theirs. The root's is made meanwhile.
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
	roots := filter.Where(d.plan.Attach, func(a plan.Attachment) bool { return a.IsRoot })
	children := sync.OnceValue(func() error {
		err := attachAll(filter.Where(d.plan.Attach, func(a plan.Attachment) bool { return !a.IsRoot }), nil)
		return cmp.Or(err, context.Cause(ctx))
	})
	// A root keeps its lock while it waits, so it may wait only for what is under it.
	if slices.ContainsFunc(roots, func(a plan.Attachment) bool { return a.Subject.Digest != d.root.Digest }) {
		_ = children() // reported below
	}
	if err := sched.All(children, func() error { return attachAll(roots, children) }); err != nil {
		return fmt.Errorf("storing signatures: %w", err)
	}
	return context.Cause(ctx)
}

// keep gives a digest another tag. If the plan says so, it first sets aside what that tag holds.
func (d *Delivery) keep(ctx context.Context, keep plan.Keep) (notes []string, err error) {
	to := d.to.pool.Writer(keep.As)
	steps := []plan.Keep{keep}
	if keep.SetAside {
		current, err := store.Lookup(ctx, to, keep.As.Tag)
		if err != nil || current == keep.Digest {
			return nil, err
		}
		if current != "" {
			aside := plan.Keep{Digest: current, As: keep.As}
			aside.As.Tag = plan.SetAsideTag(keep.As.Tag, current)
			steps = []plan.Keep{aside, keep}
		}
	}
	for _, step := range steps {
		manifest, err := to.Manifest(ctx, step.Digest.String())
		if err != nil {
			return notes, err
		}
		if err := d.uploader.Manifest(ctx, to, step.As.Tag, manifest); err != nil {
			return notes, err
		}
		notes = append(notes, fmt.Sprintf("%s is kept as %s.", step.Digest, step.As.Tag))
	}
	return notes, nil
}

// moveTag gives the tag as it turned out. One that failed has no state.
func (d *Delivery) moveTag(ctx context.Context, tag plan.Tag) (_ plan.Tag, err error) {
	to := d.to.pool.Writer(tag.Ref)
	failed := plan.Tag{Tag: tag.Tag, To: tag.To}
	// Somebody may have made the tag since the run began.
	if tag.State == plan.Created && !tag.Overwrite {
		if tag.Current, err = store.Lookup(ctx, to, tag.Ref.Tag); err != nil {
			return failed, err
		}
		tag.State = plan.StateOf(tag.Tag, d.root.Digest)
	}
	if !tag.Moves() {
		return tag, nil
	}
	if err := d.uploader.Manifest(ctx, to, tag.Ref.Tag, d.root); err != nil {
		return failed, err
	}
	return tag, nil
}
