package run

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Prune takes each mirror, on its own, through its plans. Without destinations they are only made. It gives each
// mirror's repositories.
func (r *Run) Prune(
	ctx context.Context, request prune.Request, mirrors []resolve.Mirror, destinations []*apply.Destination,
) [][]*prune.Repository {
	var mu sync.Mutex
	begun := map[string]lock.Entry{}
	for _, stale := range request.Stale {
		begun[stale.Name] = stale.Entry
	}
	pruned := make([][]*prune.Repository, len(mirrors))
	_ = sched.Each(mirrors, func(at int, mirror resolve.Mirror) error {
		slots := r.Slots(at)
		successors := request.SuccessorsOn(mirror)
		pruned[at] = request.On(mirror.Address)
		sched.Jobs(slots, pruned[at], nil, func(_ int, p *prune.Repository) { p.Make(ctx, successors) })
		due := filter.Where(pruned[at], func(repository *prune.Repository) bool { return len(repository.Done) > 0 })
		if destinations == nil || len(due) == 0 {
			return nil
		}
		mu.Lock()
		lockErr := r.WriteLock(prune.Begin(begun, due))
		mu.Unlock()
		sched.Jobs(slots, due, nil, func(_ int, repository *prune.Repository) {
			repository.Done = nil
			repository.Err = cmp.Or(lockErr, r.checkUnmoved(repository.Wanted))
			if repository.Err == nil {
				dropped, err := destinations[at].Drop(ctx, repository.Plan)
				repository.Done, repository.Notes, repository.Err = dropped.Done, dropped.Notes, err
			}
		})
		return nil
	})
	// What was noted in the lock has to be taken out again.
	for name, entry := range begun {
		if len(entry.Pruning) > 0 {
			r.Lock.Names[name] = entry
		}
	}
	return pruned
}

// checkUnmoved fails if another run has moved one of a repository's names, perhaps to a digest that is about to go.
func (r *Run) checkUnmoved(wanted plan.Wanted) error {
	holdings := slices.Clone(wanted.Stay)
	for _, stale := range wanted.Drop {
		holdings = append(holdings, stale.Holding)
	}
	for _, h := range holdings {
		if err := r.CheckUnmoved(h.Name, ""); err != nil {
			return err
		}
	}
	return nil
}

// Pruned is the outcome for a stale name.
func Pruned(stale resolve.Stale, result *prune.Result) Outcome {
	o := Outcome{Summary: stage.Summary{Digest: stale.Entry.Digest, RunNotes: result.Notes}, Pruned: result.Tags}
	for _, part := range result.Parts {
		o.Planned.AddSteps(part.Repository, part.Steps, part.Released)
	}
	o.Planned.Changed = len(o.Planned.Steps) > 0
	o.Planned.Content = o.Planned.Changed
	return o
}
