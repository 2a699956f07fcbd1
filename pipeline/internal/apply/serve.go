package apply

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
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
