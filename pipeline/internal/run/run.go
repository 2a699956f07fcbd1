// Package run is what the images of one command share: its connections, caches and keys, and a task for each image.
package run

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

const (
	defaultJobs = 64
	spoolBytes  = 2 << 30
)

// Options are the settings of a run. pipeline.Options describes those that have a namesake there.
type Options struct {
	CacheDir string
	Jobs     int
	Network  registry.Options
	Disk     layout.Options
	Keyring  Keyring
	Builder  build.Builder
	Lock     string
	Only     []string
	Shard    resolve.Shard
	// Observe is called for each new task.
	Observe func(*Task) Observer
}

// Run is one command at work. The command hands each stage only the parts that it may use.
type Run struct {
	Config  *config.Config
	Options Options
	Paths   portable.Paths
	Lock    *lock.File

	// Jobs has a slot for each image that may be at work.
	Jobs    *sched.Room
	Pool    *pool.Pool
	Spool   *spool.Spool
	Fetcher *blob.Fetcher
	Finder  *attach.Finder
	Staging *apply.Staging
	spill   *scan.Spill
	memory  *sched.Budget
	jobs    int64
	// onDisk follows the lock as other runs write it.
	onDisk lock.Watcher
	// gaps keeps the plans from counting on what the run itself brings.
	gaps store.Gaps
	// hung says of a mirror's host whether it has ever been stalled.
	hung sched.Once[string, *atomic.Bool]

	// Tasks and Notes make the report. Only the command's own goroutine adds to them.
	Tasks []*Task
	Notes []string
	// LastingNotes are those of the notes that say nothing new in a run with nothing to do.
	LastingNotes []string
}

// New checks the options and reads the lock. It contacts nobody.
func New(ctx context.Context, cfg *config.Config, options Options) (r *Run, err error) {
	if options.Jobs < 0 {
		return nil, Usage("the number of jobs must be 1 or more")
	}
	if shard := options.Shard; shard != (resolve.Shard{}) && (shard.Index < 0 || shard.Index >= shard.Count) {
		return nil, Usage("there is no shard %d of %d: shards count from 0", shard.Index, shard.Count)
	}
	// The run's own copy gets the members of namespaces.
	r = &Run{
		Config: new(*cfg), Options: options, Paths: portable.Paths{ConfigFile: cfg.File},
		Lock: lock.New(), Finder: &attach.Finder{}, memory: sched.ProcessBudget(),
	}
	if options.Lock != "" {
		if r.Lock, err = lock.Load(options.Lock); err != nil {
			return nil, &UsageError{err}
		}
	}
	if r.Pool, err = pool.New(ctx, options.Network, options.Disk); err != nil {
		return nil, &UsageError{err}
	}
	r.Resolver().AddMembers(r.Lock)
	if options.CacheDir != "" && os.MkdirAll(options.CacheDir, 0o700) != nil {
		r.Options.CacheDir = "" // a cache is only a short cut
	}
	r.onDisk.Name = options.Lock
	r.jobs = int64(min(cmp.Or(options.Jobs, defaultJobs), r.memory.Images()))
	r.Jobs = sched.NewRoom(r.jobs, r.Pool.Stalled)
	r.spill = scan.NewSpill(r.Options.CacheDir)
	r.Spool = spool.New(r.Options.CacheDir, spoolBytes).Watching(r.Pool.Client)
	cache := scan.NewCache(r.Options.CacheDir, r.spill)
	r.Fetcher = blob.NewFetcher(r.Spool, blob.Options{Cache: cache, Spill: r.spill, Memory: r.memory})
	r.Staging = apply.NewStaging(r.Pool, r.Fetcher)
	return r, nil
}

// Slots is Jobs for the first mirror, and as many of its own for a replica.
func (r *Run) Slots(mirror int) *sched.Room {
	if mirror == 0 {
		return r.Jobs
	}
	return sched.NewRoom(r.jobs, r.Pool.Stalled)
}

// FreshFetcher reads every layer again, whatever the cache or another fetcher knows of it.
func (r *Run) FreshFetcher() *blob.Fetcher {
	return blob.NewFetcher(r.Spool, blob.Options{Spill: r.spill, Memory: r.memory})
}

// Close releases connections, locks and temporary files.
func (r *Run) Close() {
	r.spill.Close()
	r.Pool.Close()
	r.Staging.Close()
}

// Resolver is the stage that reads the config's sources and tags.
func (r *Run) Resolver() resolve.Resolver {
	resolver := resolve.Resolver{
		Config: r.Config, Lock: r.Lock, Readers: r.Pool, Catalogue: r.Pool.Catalogue, Prefer: r.prefer,
	}
	if r.Config.CopiesForeignLayers() {
		resolver.WithURLs = r.Pool.WithURLs
	}
	return resolver
}

// prefer is store.Prefer. Of several mirrors, one that has hung is not asked again, so that it holds up no other.
func (r *Run) prefer(mirror, source store.Reader) store.Reader {
	if len(r.Config.Replicas) == 0 {
		return store.Prefer(mirror, source)
	}
	host := mirror.Name().Host
	hung := r.hung.Get(host, func() *atomic.Bool { return new(atomic.Bool) })
	return store.Prefer(store.Impatient(mirror, func() bool {
		if r.Pool.Stalled(host) {
			hung.Store(true)
		}
		return hung.Load()
	}), source)
}

// Builder is the options' builder, shared by the run's images.
func (r *Run) Builder() *build.Service { return build.NewService(r.Options.Builder, r.Staging, r.Pool) }

// ReadOnlyMirrors are the mirror and its replicas. They ask only for tokens to pull.
func (r *Run) ReadOnlyMirrors() (mirrors []resolve.Mirror) {
	for _, address := range r.Config.Mirrors() {
		mirrors = append(mirrors, resolve.Mirror{Address: address, Open: r.Pool.Reader})
	}
	return mirrors
}

// Destinations opens the mirror and its replicas for writing.
func (r *Run) Destinations(ctx context.Context, signers []attach.Signer) (all []*apply.Destination, err error) {
	signing := apply.Signing{Finder: r.Finder, Signers: signers, Formats: plan.Formats(r.Config.Signing)}
	listed := r.Lock.Manifests()
	for i, address := range r.Config.Mirrors() {
		share := r.Spool.Share(len(r.Config.Mirrors()))
		all = append(all, apply.Open(address, r.Pool, r.Fetcher, signing).Sharing(share).Noting(&r.gaps, listed))
		// A replica that cannot be opened fails when it is written, and stops no other.
		if err := all[i].Use(ctx, false); err != nil && i == 0 {
			return nil, err
		}
	}
	return all, nil
}

// Note adds a sentence to the report.
func (r *Run) Note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// NoteLasting adds sentences that each run repeats.
func (r *Run) NoteLasting(notes ...string) {
	r.Notes = append(r.Notes, notes...)
	r.LastingNotes = append(r.LastingNotes, notes...)
}

// SaveLock keeps what was finished, even if the run was stopped. Nothing else may read r.Lock meanwhile.
func (r *Run) SaveLock(entries map[string]lock.Entry) error {
	// What this run has not changed must not undo what another has, such as a rollback.
	maps.DeleteFunc(entries, func(name string, entry lock.Entry) bool { return entry.Equal(r.Lock.Names[name]) })
	defer maps.Copy(r.Lock.Names, entries)
	return r.WriteLock(entries)
}

// WriteLock writes entries while the run goes on, and leaves r.Lock as it was read.
func (r *Run) WriteLock(entries map[string]lock.Entry) error {
	if r.Options.Lock == "" {
		return nil
	}
	overlaps, err := lock.Update(r.Options.Lock, r.Lock, entries, r.Options.Shard.Count > 0)
	if err != nil {
		return fmt.Errorf("the mirror is as reported, but the lock could not be written: %w; "+
			"make its folder writable, or name a copy with --lock", err)
	}
	if len(overlaps) > 0 {
		return fmt.Errorf("%s: %w", strings.Join(filter.SortedSet(overlaps), ", "), lock.ErrOverlap)
	}
	return nil
}

// CheckUnmoved fails if another run has moved a name in the lock since this one read that, unless to the same digest.
func (r *Run) CheckUnmoved(name string, to digest.Digest) error {
	if r.Options.Lock == "" {
		return nil
	}
	now, err := r.onDisk.Now()
	if err != nil {
		return err
	}
	entry := now.Names[name]
	if entry.MovedSince(r.Lock.Names[name]) && entry.Digest != to && entry.Digest != "" {
		return fmt.Errorf("%s is left as it is: %w", name, lock.ErrOverlap)
	}
	return nil
}

// UsageError is a mistake in the options or in the files that they name.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usage makes a UsageError.
func Usage(format string, args ...any) error { return &UsageError{fmt.Errorf(format, args...)} }
