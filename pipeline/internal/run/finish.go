package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// finish takes a batch through the rest of its plans. All take each part together, since one write may sign them all.
func (l *lane) finish(ctx context.Context, batch []*delivery) {
	l.runPart(ctx, batch, func(p *progress) []plan.Step { return p.Keep }, l.keep)
	l.runPart(ctx, batch, func(p *progress) []plan.Step { return p.Serve }, l.serve)
	for _, d := range batch {
		d.job.ended(ctx, l.report(d))
	}
}

// runPart runs one part of the plans: its Sign steps, and then its tags by a function.
func (l *lane) runPart(
	ctx context.Context, batch []*delivery, part func(*progress) []plan.Step,
	setTags func(context.Context, *apply.Delivery, *progress, []plan.Step) error,
) {
	isDue := func(p *progress) bool { return p.err == nil && len(part(p)) > 0 }
	batch = filter.Where(batch, func(d *delivery) bool { return d.err == nil && slices.ContainsFunc(d.plans, isDue) })
	var signatures apply.Batch
	for _, d := range batch {
		for _, p := range filter.Where(d.plans, isDue) {
			signatures.Add(p.Repository, part(p))
		}
	}
	sched.Spread(l.slots, l.Address.Host, batch, func(d *delivery) {
		_ = sched.Each(filter.Where(d.plans, isDue), func(_ int, p *progress) error {
			if l.to == nil {
				p.done = append(p.done, part(p)...)
				return nil
			}
			writer := d.job.writers[l.at]
			for i, step := range part(p) {
				if step.Action != plan.Sign {
					p.err = setTags(ctx, writer, p, part(p)[i:])
					break
				}
				if p.signedWithCopy {
					p.err = p.signErr
				} else {
					p.err = writer.Sign(ctx, p.Repository, step, &signatures)
				}
				if p.err != nil {
					break
				}
				p.done = append(p.done, step)
			}
			return nil
		})
	})
}

// keep sets the tags one after another, since one may make way for the next.
func (l *lane) keep(ctx context.Context, writer *apply.Delivery, p *progress, steps []plan.Step) error {
	for _, step := range steps {
		if err := writer.SetTag(ctx, p.Repository, step); err != nil {
			return fmt.Errorf("keeping an earlier digest of %s: %w", step.Name, err)
		}
		p.done = append(p.done, step)
	}
	return nil
}

// serve moves the names side by side.
func (l *lane) serve(ctx context.Context, writer *apply.Delivery, p *progress, steps []plan.Step) error {
	failures := make([]error, len(steps))
	_ = sched.Each(steps, func(i int, step plan.Step) error {
		failures[i] = l.sync.mayMove(step)
		if failures[i] == nil {
			failures[i] = writer.SetTag(ctx, p.Repository, step)
		}
		return nil
	})
	for i, step := range steps {
		name := &p.Names[slices.IndexFunc(p.Names, func(t plan.Tag) bool { return t.Name == step.Name })]
		moved, _ := errors.AsType[*apply.MovedError](failures[i])
		switch {
		case failures[i] == nil:
			p.done = append(p.done, step)
		case moved != nil && !name.Overwrite: // somebody has made it meanwhile
			name.State, name.Current = plan.Held, moved.Now
			failures[i] = nil
		}
	}
	return cmp.Or(failures...)
}

// mayMove fails if another run that shares the lock has sent the name elsewhere since this one read that.
func (s *syncing) mayMove(step plan.Step) error {
	if err := s.run.CheckUnmoved(step.Name, step.Digest); err != nil || s.BeforeMoving == nil {
		return err
	}
	return s.BeforeMoving(step.Name)
}
