package run

import (
	"context"
	"errors"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Selection is the images that the options ask for. With fromLock, the lock gives each selector's tags.
func (r *Run) Selection(fromLock bool) resolve.Selection {
	return resolve.Selection{Only: r.Options.Only, Shard: r.Options.Shard, FromLock: fromLock, LockFile: r.Options.Lock}
}

// Choose makes a task for each image that the options select. A selector that fails is a task that has ended.
func (r *Run) Choose(ctx context.Context, resolver resolve.Resolver, fromLock bool) ([]*Task, error) {
	choice, err := resolver.Choose(ctx, r.Selection(fromLock))
	if errors.As(err, new(*config.Error)) {
		return nil, err
	}
	if err != nil {
		return nil, &UsageError{err}
	}
	r.NoteLasting(choice.Notes...)
	for _, selector := range choice.Unresolved {
		r.NewTask(selector.Target).End(ctx, Outcome{}, selector.Err)
	}
	return filter.Map(choice.Targets, r.NewTask), nil
}

// ChooseMirrored is Choose for commands that are about the mirror, and call each image by its name there.
func (r *Run) ChooseMirrored(ctx context.Context) ([]*Task, error) {
	tasks, err := r.Choose(ctx, r.Resolver(), true)
	for _, t := range tasks {
		t.Title = t.Names[0]
	}
	return tasks, err
}

// ChooseFromLock is Choose for --locked. It fails if the lock does not cover the images.
func (r *Run) ChooseFromLock(ctx context.Context, resolver resolve.Resolver) ([]*Task, error) {
	tasks, err := r.Choose(ctx, resolver, true)
	if err != nil {
		return nil, err
	}
	targets := filter.Map(tasks, func(t *Task) config.Target { return t.Target })
	if gaps := resolver.LockGaps(targets); len(gaps) > 0 {
		return nil, Usage("%s does not cover %s; publish once without --locked to update it:\n  %s",
			r.Options.Lock, r.Config.File, strings.Join(gaps, "\n  "))
	}
	return tasks, nil
}
