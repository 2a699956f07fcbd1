package apply

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Copy runs a Copy step.
func (d *Delivery) Copy(ctx context.Context, repository config.Reference, step plan.Step) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	d.progress.Step("pushing")
	to := d.to.pool.Writer(repository)
	if step.RootByTag {
		return d.uploader.BeforeTag(ctx, step.Tree, to)
	}
	return d.uploader.Tree(ctx, step.Tree, []store.Writer{to})
}

// Batch is all that some plans for one destination want attached. A digest that several of them share then has its
// .sig written once, and not once for each. Its zero value is ready.
type Batch struct{ wanted sign.Batch }

// Add may have the steps' names signed before the steps are run, so all that must come before them must be done.
func (b *Batch) Add(repository config.Reference, steps []plan.Step) {
	for _, step := range steps {
		for _, a := range step.Attach {
			b.wanted.Add(repository, a.Subject.Digest, a.Wanted)
		}
	}
}

// Sign runs a Sign step that is in the batch. It does the children first, so that the root's signature stands for
// theirs. The root's is made meanwhile.
func (d *Delivery) Sign(ctx context.Context, repository config.Reference, step plan.Step, batch *Batch) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	d.progress.Step("signing")
	uploader := d.uploader
	uploader.Wrote = d.wrote
	isRoot := func(a plan.Attachment) bool { return a.Subject.Digest == step.Digest }
	root, under := filter.Where(step.Attach, isRoot), filter.Without(step.Attach, isRoot)
	attachAll := func(due []plan.Attachment, ready func() error) error {
		return sched.Each(due, func(_ int, a plan.Attachment) error {
			return d.to.attacher.Attach(ctx, &batch.wanted, sign.Job{
				Uploader: uploader, To: d.to.pool.Writer(repository), Subject: a.Subject,
				Own: a.Own, Also: a.Also, Ready: ready,
			})
		})
	}
	children := sync.OnceValue(func() error { return cmp.Or(attachAll(under, nil), context.Cause(ctx)) })
	if err := sched.All(children, func() error { return attachAll(root, children) }); err != nil {
		return fmt.Errorf("storing signatures: %w", err)
	}
	return context.Cause(ctx)
}

// MovedError is a tag that no longer holds what it did when the plan was made.
type MovedError struct {
	Tag config.Reference
	Now digest.Digest
}

func (e *MovedError) Error() string {
	return fmt.Sprintf("%s has moved to %s meanwhile, and is left there: run again when nothing else is writing it",
		e.Tag, e.Now)
}

// SetTag runs a SetTag step.
func (d *Delivery) SetTag(ctx context.Context, repository config.Reference, step plan.Step) error {
	to := d.to.pool.Writer(repository)
	if step.Recheck {
		switch now, err := store.Lookup(ctx, to, step.Tag); {
		case err != nil || now == step.Digest:
			return err
		case now != step.From && now != "":
			return &MovedError{store.Tagged(repository, step.Tag), now}
		}
	}
	if step.Root != nil {
		return d.uploader.Manifest(ctx, to, step.Tag, step.Root.Manifest)
	}
	manifest, err := to.Manifest(ctx, step.Digest.String())
	if err != nil {
		return err
	}
	return d.uploader.Manifest(ctx, to, step.Tag, manifest)
}
