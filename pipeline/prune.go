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
	"github.com/fixarch/fixarch/pipeline/internal/run"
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
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	mirrors, destinations, err := r.openForPrune(ctx, how.Delete)
	if err != nil {
		return nil, err
	}
	stale, err := r.chooseStale(ctx)
	if err != nil {
		return nil, err
	}
	tasks := map[string]*run.Task{}
	for _, s := range stale {
		tasks[s.Name] = r.NewTask(config.Target{Image: &config.Image{}, Source: cfg.Mirror.At(s.Name)})
	}

	jobs := prune.Jobs(r.Lock.Names, stale, how.InUse, mirrors)
	sched.Jobs(r.Jobs, jobs, nil, func(i int, job prune.Job) { jobs[i] = job.Plan(ctx) })
	if how.Delete {
		// Once an index is gone, only the lock can say what was under it.
		if err := r.SaveLock(prune.Begun(stale, jobs)); err != nil {
			return nil, err
		}
		sched.Jobs(r.Jobs, jobs, nil, func(i int, job prune.Job) {
			if job.Err == nil {
				jobs[i].Gone, jobs[i].Notes, jobs[i].Err = destinations[job.Mirror].Delete(ctx, job.Deletion)
			}
		})
	}
	for _, s := range stale {
		result := prune.ResultOf(s, jobs)
		o := run.Outcome{Summary: stage.Summary{Digest: s.Entry.Digest, RunNotes: result.Notes}, Pruned: result.Tags}
		o.Written = apply.Outcome{Changed: result.Changed, Content: result.Changed}
		if how.Delete && result.Err == nil {
			o.Entries = map[string]lock.Entry{s.Name: result.Entry}
		}
		tasks[s.Name].End(ctx, o, result.Err)
	}
	saveErr := r.SaveLock(r.Entries())
	sweepErr := r.sweep(ctx, destinations, how.InUse)
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	return report, errors.Join(err, saveErr, sweepErr)
}

// openForPrune gives destinations only if the run deletes.
func (r *command) openForPrune(
	ctx context.Context, deletes bool,
) (mirrors []resolve.Mirror, destinations []*apply.Destination, err error) {
	if _, err := os.Stat(r.Options.Lock); err != nil {
		return nil, nil, run.Usage("prune deletes only what the lock lists, and there is none: %w; name it with --lock",
			err)
	}
	if !deletes {
		return r.ReadOnlyMirrors(), nil, nil
	}
	for _, address := range r.Config.Mirrors() {
		to := apply.Open(address, r.Pool, r.Fetcher, apply.Signing{})
		if err := to.Use(ctx, true); err != nil {
			return nil, nil, err
		}
		mirrors, destinations = append(mirrors, to.Mirror()), append(destinations, to)
	}
	// A publish may have ended while we waited.
	if r.Lock, err = lock.Load(r.Options.Lock); err != nil {
		return nil, nil, &UsageError{Err: err}
	}
	return mirrors, destinations, nil
}

// chooseStale fails the run for a selector that cannot be resolved, and prunes none of its names.
func (r *command) chooseStale(ctx context.Context) ([]resolve.Stale, error) {
	selection := r.Selection(false)
	selection.Only = nil // a pattern may be for a name that only the lock has
	choice, err := r.Resolver().Choose(ctx, selection)
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	for _, selector := range choice.Unresolved {
		r.NewTask(selector.Target).End(ctx, run.Outcome{}, fmt.Errorf("%w; none of its names is pruned", selector.Err))
	}
	stale, err := r.Resolver().Stale(r.Lock.Names, choice.Selected, r.Selection(false))
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	return stale, nil
}

// sweep frees the folder mirrors' blobs.
func (r *command) sweep(ctx context.Context, destinations []*apply.Destination, inUse []config.Reference) error {
	spared := prune.Spared(slices.Collect(maps.Values(r.Lock.Names)), inUse)
	var failures []error
	for _, to := range destinations {
		freed, err := to.Sweep(ctx, spared)
		failures = append(failures, err)
		if freed > 0 {
			r.Note("Freed %s in %s.", text.Size(freed), r.Paths.Mirror(to.Mirror().Address))
		}
	}
	return errors.Join(failures...)
}

// mentionStale tells how much awaits a prune, once a run's entries are in the lock.
func (r *command) mentionStale(fresh map[string]lock.Entry) {
	entries := maps.Clone(r.Lock.Names)
	maps.Copy(entries, fresh)
	selected := map[*config.Image][]string{}
	for _, t := range r.Tasks {
		if image := t.Target.Image; image.Tags.IsSelector() && len(t.Target.Names) > 0 {
			selected[image] = append(selected[image], t.Target.Source.Tag)
		}
	}
	// Choosing the images has found any mistake.
	stale, _ := r.Resolver().Stale(entries, selected, r.Selection(false))
	var names, digests int
	for _, s := range stale {
		if s.Dropped {
			names++
		} else {
			digests += len(s.Entry.Expired)
		}
	}
	if names > 0 {
		r.Note("`fixarch prune` would delete names that the config no longer asks for: %d.", names)
	}
	if digests > 0 {
		r.Note("`fixarch prune` would delete digests past their history: %d.", digests)
	}
}

// cacheLife is how long a layer's facts are kept. They are needed again only if a changed image shares the layer.
const cacheLife = 30 * 24 * time.Hour

func pruneCache(ctx context.Context, options Options, how PruneOptions) (*Report, error) {
	if len(how.InUse)+len(options.Only)+options.Shard.Count > 0 {
		return nil, run.Usage("--cache trims only the cache: leave out --keep-list, --only and --shard")
	}
	options.Lock = ""
	r, err := begin(ctx, &config.Config{}, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if r.Options.CacheDir == "" {
		return nil, run.Usage("there is no cache folder to trim: name it with --cache-dir")
	}
	files, size, err := scan.StaleFiles(r.Options.CacheDir, time.Now().Add(-cacheLife))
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
	r.Note("%s: the facts of %d layers, %s.", done, len(files), text.Size(size))
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	return report, err
}
