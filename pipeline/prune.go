package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// PruneOptions change how Prune works.
type PruneOptions struct {
	// Delete deletes. Without it, Prune only lists.
	Delete bool
	// InUse are images to spare, named as on a mirror or as upstream.
	InUse []config.Reference
	// Locked takes the selectors' tags from the lock, and asks no upstream.
	Locked bool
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
	request := prune.Request{Config: r.Config, Entries: r.Lock.Names, Keep: prune.NewKeepList(how.InUse)}
	if request.Staleness, err = r.chooseStale(ctx, how.Locked); err != nil {
		return nil, err
	}
	tasks := map[string]*run.Task{}
	for _, s := range request.Stale {
		tasks[s.Name] = r.NewTask(config.Target{Image: &config.Image{}, Source: cfg.Mirror.At(s.Name)})
	}
	if slices.ContainsFunc(request.Stale, func(s resolve.Stale) bool { return s.Dropped }) {
		r.Note("A lock belongs to one config file: prune takes the names of %s that %s lacks, whoever published them.",
			filepath.Base(options.Lock), filepath.Base(cfg.File))
	}

	pruned := r.Prune(ctx, request, mirrors, destinations)
	results := prune.Results(slices.Concat(pruned...))
	entries := maps.Clone(r.Lock.Names)
	for _, s := range request.Stale {
		result := results[s.Name]
		o := run.Pruned(s, result)
		if result.Err == nil {
			entries[s.Name] = result.Entry(s)
		}
		if how.Delete && result.Err == nil {
			o.Entries = map[string]lock.Entry{s.Name: entries[s.Name]}
		}
		tasks[s.Name].End(ctx, o, result.Err)
	}
	var saveErr error
	if how.Delete {
		saveErr = r.SaveLock(r.Entries())
	}
	swept, sweepErr := r.sweep(ctx, request, entries, pruned, how.Delete)
	report, err := r.report(ctx, "prune")
	report.DryRun = !how.Delete
	report.Changed = report.Changed || swept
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
func (r *command) chooseStale(ctx context.Context, locked bool) (resolve.Staleness, error) {
	r.Resolver().AddMembers(r.Lock) // the lock may have been read again
	choice := resolve.Choice{Selected: r.Resolver().SelectedIn(r.Lock)}
	if !locked {
		selection := r.Selection(false)
		selection.Only = nil // a pattern may be for a name that only the lock has
		var err error
		if choice, err = r.Resolver().Choose(ctx, selection); err != nil {
			return resolve.Staleness{}, &UsageError{Err: err}
		}
	}
	for _, selector := range choice.Unresolved {
		err := fmt.Errorf("%w; none of its names is pruned: with --locked, its tags come from the lock", selector.Err)
		r.NewTask(selector.Target).End(ctx, run.Outcome{}, err)
	}
	found, err := r.Resolver().Stale(r.Lock.Names, choice.Selected, r.Selection(false))
	if err != nil {
		return found, &UsageError{Err: err}
	}
	return found, nil
}

// sweep frees the blobs of the folder mirrors, or says how much that would be. A registry has its own garbage
// collector. entries are the lock's after the prune, and pruned has each mirror's repositories.
func (r *command) sweep(
	ctx context.Context, request prune.Request, entries map[string]lock.Entry, pruned [][]*prune.Repository,
	deletes bool,
) (found bool, err error) {
	for i, mirror := range r.Config.Mirrors() {
		if mirror.Layout == "" {
			continue
		}
		spared := prune.Spared(entries, request, pruned[i])
		garbage, failure := r.Pool.Garbage(ctx, mirror.Layout, spared, prune.Untagged(pruned[i]))
		done := "Would free"
		if deletes && failure == nil {
			done = "Freed"
			failure = apply.Sweep(ctx, garbage)
		}
		err = errors.Join(err, failure)
		if garbage.Bytes > 0 && failure == nil {
			found = true
			r.Note("%s %s in %s.", done, text.Size(garbage.Bytes), r.Paths.Mirror(mirror))
		}
	}
	return found, err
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
	found, _ := r.Resolver().Stale(entries, selected, r.Selection(false))
	var digests int
	for _, s := range found.Stale {
		if s.Dropped {
			r.stale = append(r.stale, s.Name)
		} else {
			digests += len(s.Entry.Expired)
		}
	}
	if len(r.stale) > 0 {
		r.Note("`fixarch prune` would delete names that images.yaml no longer asks for: %d. They are %s.",
			len(r.stale), strings.Join(r.stale, ", "))
	}
	if digests > 0 {
		r.Note("`fixarch prune` would delete digests past their history: %d.", digests)
	}
}

// cacheLife is how long a layer's facts are kept. They are needed again only if a changed image shares the layer.
const cacheLife = 30 * 24 * time.Hour

func pruneCache(ctx context.Context, options Options, how PruneOptions) (*Report, error) {
	if len(how.InUse)+len(options.Only)+options.Shard.Count > 0 || how.Locked {
		return nil, run.Usage("--cache trims only the cache: leave out --keep-list, --locked, --only and --shard")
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
