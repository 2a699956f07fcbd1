package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// PruneOptions change how Prune works.
type PruneOptions struct {
	// Delete deletes. Without it, Prune only lists.
	Delete bool
	// InUse are images to spare, named as on a mirror or as upstream.
	InUse []config.Reference
	// Cache trims the cache, and leaves the mirror alone.
	Cache bool
}

// Prune lists or deletes what the lock says that fixarch published, and the config no longer asks for.
// It never deletes what another tag needs. If it is stopped, the next Prune finishes its work.
func Prune(ctx context.Context, cfg *config.Config, options Options, how PruneOptions) (*Report, error) {
	if how.Cache {
		return pruneCache(ctx, options, how)
	}
	r, err := newRun(cfg, options, distrust{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	mirrors, destinations, err := r.openForPrune(ctx, how.Delete)
	if err != nil {
		return nil, err
	}
	stale, err := r.chooseStale(ctx)
	if err != nil {
		return nil, err
	}
	tasks := map[string]*task{}
	for _, s := range stale {
		tasks[s.Name] = r.newTask(config.Target{Image: &config.Image{}, Source: cfg.Mirror.At(s.Name)})
	}

	jobs := prune.Jobs(r.lock.Names, stale, how.InUse, mirrors)
	sched.Limit(r.options.Jobs, jobs, func(i int, job prune.Job) { jobs[i] = job.Plan(ctx) })
	if how.Delete {
		// Once an index is gone, only the lock can say what was under it.
		if err := r.saveLock(prune.Begun(stale, jobs)); err != nil {
			return nil, err
		}
		sched.Limit(r.options.Jobs, jobs, func(i int, job prune.Job) {
			if job.Err == nil {
				deleted, err := destinations[job.Mirror].Delete(ctx, job.Deletion)
				jobs[i] = job.Done(deleted.Gone, deleted.Notes, err)
			}
		})
	}
	for _, s := range stale {
		result := prune.ResultOf(s, jobs)
		o := outcome{summary: stage.Summary{Digest: s.Entry.Digest, RunNotes: result.Notes}, pruned: result.Tags}
		o.written = apply.Outcome{Changed: result.Changed, Content: result.Changed}
		if how.Delete && result.Err == nil {
			o.entries = map[string]lock.Entry{s.Name: result.Entry}
		}
		tasks[s.Name].end(ctx, o, result.Err)
	}
	saveErr := r.saveLock(r.entries())
	sweepErr := r.sweep(ctx, destinations, how.InUse)
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	return report, errors.Join(err, saveErr, sweepErr)
}

// openForPrune gives destinations only if the run deletes.
func (r *run) openForPrune(
	ctx context.Context, deletes bool,
) (mirrors []resolve.Mirror, destinations []*apply.Destination, err error) {
	if _, err := os.Stat(r.options.Lock); err != nil {
		return nil, nil, usage("prune deletes only what the lock lists, and there is none: %w; name it with --lock",
			err)
	}
	if !deletes {
		return r.readOnlyMirrors(), nil, nil
	}
	for _, address := range r.config.Mirrors() {
		to := apply.Open(address, r.pool, r.fetcher, apply.Signing{})
		if err := to.Own(ctx); err != nil {
			return nil, nil, err
		}
		mirrors, destinations = append(mirrors, to.Mirror()), append(destinations, to)
	}
	// A publish may have ended while we waited.
	if r.lock, err = lock.Load(r.options.Lock); err != nil {
		return nil, nil, &UsageError{err}
	}
	return mirrors, destinations, nil
}

// chooseStale fails the run for a selector that cannot be resolved, and prunes none of its names.
func (r *run) chooseStale(ctx context.Context) ([]resolve.Stale, error) {
	selection := r.selection(false)
	selection.Only = nil // a pattern may be for a name that only the lock has
	choice, err := r.resolver().Choose(ctx, selection)
	if err != nil {
		return nil, &UsageError{err}
	}
	for _, selector := range choice.Unresolved {
		r.newTask(selector.Target).end(ctx, outcome{}, fmt.Errorf("%w; none of its names is pruned", selector.Err))
	}
	stale, err := r.resolver().Stale(r.lock.Names, choice.Selected, r.selection(false))
	if err != nil {
		return nil, &UsageError{err}
	}
	return stale, nil
}

// sweep frees the folder mirrors' blobs.
func (r *run) sweep(ctx context.Context, destinations []*apply.Destination, inUse []config.Reference) error {
	spared := prune.Spared(slices.Collect(maps.Values(r.lock.Names)), inUse)
	var failures []error
	for _, to := range destinations {
		freed, err := to.Sweep(ctx, spared)
		failures = append(failures, err)
		if freed > 0 {
			r.notes = append(r.notes,
				fmt.Sprintf("Freed %s in %s.", text.Size(freed), r.paths.Mirror(to.Mirror().Address)))
		}
	}
	return errors.Join(failures...)
}

// mentionStale tells how much awaits a prune, once a run's entries are in the lock.
func (r *run) mentionStale(fresh map[string]lock.Entry) {
	entries := maps.Clone(r.lock.Names)
	maps.Copy(entries, fresh)
	selected := map[*config.Image][]string{}
	for _, t := range r.tasks {
		if image := t.target.Image; image.Tags.IsSelector() && len(t.target.Names) > 0 {
			selected[image] = append(selected[image], t.target.Source.Tag)
		}
	}
	// Choosing the images has found any mistake.
	stale, _ := r.resolver().Stale(entries, selected, r.selection(false))
	var names, digests int
	for _, s := range stale {
		if s.Dropped {
			names++
		} else {
			digests += len(s.Entry.Expired)
		}
	}
	if names > 0 {
		r.notes = append(r.notes,
			fmt.Sprintf("`fixarch prune` would delete names that the config no longer asks for: %d.", names))
	}
	if digests > 0 {
		r.notes = append(r.notes, fmt.Sprintf("`fixarch prune` would delete digests past their history: %d.", digests))
	}
}

// cacheLife is how long a layer's facts are kept. They are needed again only if a changed image shares the layer.
const cacheLife = 30 * 24 * time.Hour

func pruneCache(ctx context.Context, options Options, how PruneOptions) (*Report, error) {
	if len(how.InUse)+len(options.Only)+options.Shard.Count > 0 {
		return nil, usage("--cache trims only the cache: leave out --keep-list, --only and --shard")
	}
	options.Lock = ""
	r, err := newRun(&config.Config{}, options, distrust{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if r.options.CacheDir == "" {
		return nil, usage("there is no cache folder to trim: name it with --cache-dir")
	}
	files, size, err := scan.StaleFiles(r.options.CacheDir, time.Now().Add(-cacheLife))
	if err != nil {
		return nil, err
	}
	done := "To remove from the cache, with --yes"
	if how.Delete {
		done = "Removed from the cache"
		for _, file := range files {
			if err := os.Remove(file); err != nil && !errors.Is(err, os.ErrNotExist) {
				return nil, err
			}
		}
	}
	r.notes = []string{fmt.Sprintf("%s: the facts of %d layers, %s.", done, len(files), text.Size(size))}
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	return report, err
}
