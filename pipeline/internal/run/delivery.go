package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/plan/guard"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// delivery is one image on one mirror: a plan for each of its repositories, as far as they have been carried out.
type delivery struct {
	job   *Job
	plans []*progress
	// err is a failure before there were plans.
	err error
	// bytes is what plans that are not carried out would upload.
	bytes int64
}

// progress is a plan under way. After a failure none of its further steps is run.
type progress struct {
	plan.Plan
	done []plan.Step
	err  error
	// lost is the error for a name whose digest could not be had, and unsure means that a history may be incomplete.
	lost   error
	unsure bool
}

// These are for a digest of the lock that cannot be had from any mirror.
var (
	errNoCopy      = errors.New("no mirror holds it whole any more")
	errCopyUnknown = errors.New("only a mirror that cannot be read may still hold it whole")
)

// begin observes the mirror, makes the image's plans, has them checked, and copies their content.
func (l *lane) begin(ctx context.Context, j *Job) *delivery {
	d := &delivery{job: j}
	goal, err := j.want(ctx, l)
	var tags []resolve.Tag
	if err == nil {
		tags, err = j.lookUps[l.at].wait()
	}
	if err != nil {
		d.err = err
		j.doneCopying(l, false)
		return d
	}
	d.plans, _ = sched.Map(goal.On(tags, l.sync.lanes[0].Address), func(wanted plan.Wanted) (*progress, error) {
		p := l.plan(ctx, j, goal, wanted)
		if p.err == nil && l.to != nil {
			p.err = j.writers[l.at].Copy(ctx, p.Plan)
		}
		return p, nil
	})
	if l.to == nil {
		d.estimate(ctx, l, tags)
	}
	for _, p := range d.plans {
		// Many plans wait to be signed, so they let go of their trees.
		for i := range p.Copy {
			p.Copy[i].Tree = nil
		}
		if p.err == nil {
			p.done = slices.Clone(p.Copy)
		}
	}
	j.doneCopying(l, l.to != nil && d.plans[0].err == nil)
	return d
}

func (l *lane) plan(ctx context.Context, j *Job, goal Goal, wanted plan.Wanted) *progress {
	p := &progress{}
	wanted.InUse.Read = l.sync.reads.Digests(wanted.Repository)
	observed, unsure, err := l.Names(ctx, observe.Names{
		Wanted: wanted, Depth: l.depth(j, goal), Content: goal.Content, Elsewhere: j.elsewhere(l),
	})
	if err != nil {
		return &progress{err: err}
	}
	p.Plan = plan.Make(wanted, observed)
	if err := guard.Check(wanted, observed, p.Plan); err != nil {
		return &progress{err: err}
	}
	p.unsure = unsure
	for _, h := range p.Unavailable {
		isName := slices.ContainsFunc(wanted.Serve, func(name plan.Served) bool { return name.Tag == h.Tag })
		switch {
		case isName && unsure:
			p.lost = fmt.Errorf("%s: %w", h.Digest, errCopyUnknown)
		case isName:
			p.lost = goal.IfNoCopy(h.Name, fmt.Errorf("%s: %w", h.Digest, errNoCopy))
		case unsure:
			p.Notes = append(p.Notes, fmt.Sprintf("The history of %s lacks %s: %v.", h.Name, h.Digest, errCopyUnknown))
		default:
			p.Notes = append(p.Notes, fmt.Sprintf("The history of %s has lost %s: %v.", h.Name, h.Digest, errNoCopy))
		}
	}
	return p
}

func (l *lane) depth(j *Job, goal Goal) observe.Depth {
	switch {
	case l.sync.Thorough:
		return observe.Thorough
	case l.at != j.leader:
		return observe.Trusting
	case goal.Current:
		return observe.Checked
	}
	return observe.Fresh
}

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
				if p.err = writer.Sign(ctx, p.Repository, step, &signatures); p.err != nil {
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
