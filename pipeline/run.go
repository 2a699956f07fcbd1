package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

const (
	defaultJobs = 64
	spoolBytes  = 2 << 30
)

// run has the connections, files and caches that the images of one command share.
// A command hands each stage only the parts that it may use.
type run struct {
	config  *config.Config
	options Options
	started time.Time
	paths   portable.Paths
	lock    *lock.File

	pool    *pool.Pool
	spool   *spool.Spool
	spill   *scan.Spill
	memory  *sched.Budget
	fetcher *blob.Fetcher
	finder  *attach.Finder
	staging *apply.Staging

	// tasks and notes make the report. Only the command's own goroutine adds to them.
	tasks []*task
	notes []string
	// lastingNotes are those of the notes that say nothing new in a run with nothing to do.
	lastingNotes []string
}

// distrust says which short cuts a command does without.
type distrust struct {
	// folders reads a layout's blob before believing that it is there.
	folders bool
	// cache reads every layer again.
	cache bool
}

func newRun(cfg *config.Config, options Options, doubt distrust) (r *run, err error) {
	options.Jobs = cmp.Or(options.Jobs, defaultJobs)
	if options.Jobs < 0 {
		return nil, usage("the number of jobs must be 1 or more")
	}
	if shard := options.Shard; shard != (Shard{}) && (shard.Index < 0 || shard.Index >= shard.Count) {
		return nil, usage("there is no shard %d of %d: shards count from 0", shard.Index, shard.Count)
	}
	if options.Events == nil {
		options.Events = func(Event) {}
	}
	r = &run{config: cfg, paths: portable.Paths{ConfigFile: cfg.File}, lock: lock.New(), finder: &attach.Finder{}}
	r.started = time.Now()
	if options.Lock != "" {
		if r.lock, err = lock.Load(options.Lock); err != nil {
			return nil, &UsageError{err}
		}
	}
	waiting := func(reason string) { options.Events(Event{Kind: Notice, Text: reason}) }
	r.pool, err = pool.New(registry.Options{
		Registries: cfg.Registries, StallTimeout: options.StallTimeout,
		Requests: options.Requests, Keychain: options.Keychain, Waiting: waiting,
	}, layout.Options{Stdin: options.Stdin, Rehash: doubt.folders, Waiting: waiting})
	if err != nil {
		return nil, &UsageError{err}
	}
	if options.CacheDir != "" && os.MkdirAll(options.CacheDir, 0o700) != nil {
		options.CacheDir = "" // a cache is only a short cut
	}
	r.spill, r.memory = scan.NewSpill(options.CacheDir), sched.ProcessBudget()
	options.Jobs = min(options.Jobs, r.memory.Images())
	r.options, r.spool = options, spool.New(options.CacheDir, spoolBytes).Watching(r.pool.Client)
	r.fetcher = r.newFetcher(!doubt.cache)
	r.staging = apply.NewStaging(r.pool, r.fetcher)
	return r, nil
}

func (r *run) newFetcher(cached bool) *blob.Fetcher {
	options := blob.Options{Spill: r.spill, Memory: r.memory}
	if cached {
		options.Cache = scan.NewCache(r.options.CacheDir, r.spill)
	}
	return blob.NewFetcher(r.spool, options)
}

func (r *run) close() {
	r.spill.Close()
	r.pool.Close()
	r.staging.Close()
}

func (r *run) resolver() resolve.Resolver {
	return resolve.Resolver{Config: r.config, Lock: r.lock, Readers: r.pool}
}

// readOnlyMirrors are the mirror and its replicas. They ask only for tokens to pull.
func (r *run) readOnlyMirrors() (mirrors []resolve.Mirror) {
	for _, address := range r.config.Mirrors() {
		mirrors = append(mirrors, resolve.Mirror{Address: address, Open: r.pool.Reader})
	}
	return mirrors
}

func (r *run) selection(fromLock bool) resolve.Selection {
	return resolve.Selection{
		Only: r.options.Only, Shard: resolve.Shard(r.options.Shard), FromLock: fromLock, LockFile: r.options.Lock,
	}
}

func (r *run) builder() *build.Service { return build.NewService(r.options.Builder, r.staging, r.pool) }

// choose makes a task for each image that the options select. A selector that fails is a task that has ended.
func (r *run) choose(ctx context.Context, resolver resolve.Resolver, fromLock bool) ([]*task, error) {
	choice, err := resolver.Choose(ctx, r.selection(fromLock))
	if errors.As(err, new(*config.Error)) {
		return nil, err
	} else if err != nil {
		return nil, &UsageError{err}
	}
	r.noteLasting(choice.Notes...)
	for _, selector := range choice.Unresolved {
		r.newTask(selector.Target).end(ctx, outcome{}, selector.Err)
	}
	tasks := make([]*task, len(choice.Targets))
	for i, target := range choice.Targets {
		tasks[i] = r.newTask(target)
	}
	return tasks, nil
}

// saveLock keeps what was finished, even if the run was stopped.
func (r *run) saveLock(entries map[string]lock.Entry) error {
	if r.options.Lock == "" {
		return nil
	}
	// What this run has not changed must not undo what another has, such as a rollback.
	maps.DeleteFunc(entries, func(name string, entry lock.Entry) bool { return entry.Equal(r.lock.Names[name]) })
	maps.Copy(r.lock.Names, entries)
	if err := lock.Update(r.options.Lock, entries, r.options.Shard.Count > 0); err != nil {
		return fmt.Errorf("the mirror is up to date as reported, but the lock could not be written: %w; "+
			"name another file with --lock, or use --locked", err)
	}
	return nil
}
