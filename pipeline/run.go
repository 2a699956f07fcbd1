package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/spool"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/pipeline/internal/transfer"
)

const (
	defaultJobs = 64
	spoolBytes  = 2 << 30
	mostBuilds  = 4
)

// run is what the images of one command share.
type run struct {
	Options
	PublishOptions
	config *config.Config
	lock   *lock.File
	// writes is false for commands that only look.
	writes bool

	pool  *store.Pool
	spool *spool.Spool
	// shared moves content to the mirror, and staging to the builder's folder.
	shared, staging *transfer.Shared
	workDir         func() (string, error)
	builds          together.Slots

	finder    *attach.Finder
	sealer    *attach.Sealer
	verifiers []attach.Verifier
	// trusted has the verifier of each image's `verify`.
	trusted map[config.Trust]Verifier
	// planned has the blobs whose bytes a plan has counted.
	planned sync.Map

	mu      sync.Mutex
	jobs    []*job
	entries map[string]lock.Entry
	notes   []string
	cleanUp []func()
}

// setting is how a command differs in its use of a run.
type setting struct {
	PublishOptions
	writes bool
	// distrustCache reads every layer again.
	distrustCache bool
}

func newRun(cfg *config.Config, options Options, s setting) (*run, error) {
	r := &run{Options: options, PublishOptions: s.PublishOptions, config: cfg, writes: s.writes, lock: lock.New(), finder: &attach.Finder{}}
	r.entries = map[string]lock.Entry{}
	if r.Jobs = cmp.Or(r.Jobs, defaultJobs); r.Jobs < 0 {
		return nil, usage("the number of jobs must be 1 or more")
	}
	if r.Shard != (Shard{}) && (r.Shard.Index < 0 || r.Shard.Index >= r.Shard.Count) {
		return nil, usage("there is no shard %d of %d: shards count from 0", r.Shard.Index, r.Shard.Count)
	}
	if r.Events == nil {
		r.Events = func(Event) {}
	}
	var err error
	if r.Lock != "" {
		if r.lock, err = lock.Load(r.Lock); err != nil {
			return nil, &UsageError{err}
		}
	}
	r.pool, err = store.NewPool(store.Options{
		Registries: cfg.Registries, StallTimeout: r.StallTimeout, Stdin: r.Stdin, Rehash: r.Recheck,
		Waiting: func(reason string) { r.Events(Event{Kind: Notice, Text: reason}) },
	})
	if err != nil {
		return nil, &UsageError{err}
	}
	if r.CacheDir != "" && os.MkdirAll(r.CacheDir, 0o700) != nil {
		r.CacheDir = "" // a cache is only a short cut
	}
	cache := scan.NewCache(r.CacheDir)
	if s.distrustCache {
		cache = scan.NewCache("")
	}
	r.spool = spool.New(r.CacheDir, spoolBytes)
	r.shared, r.staging = transfer.New(r.spool, cache), transfer.New(r.spool, cache)
	r.builds, r.workDir, r.cleanUp = together.NewSlots(mostBuilds), sync.OnceValues(r.makeWorkDir), []func(){r.pool.Close}
	return r, nil
}

func (r *run) makeWorkDir() (string, error) {
	dir, err := os.MkdirTemp("", "fixarch-build-")
	if err != nil {
		return "", fmt.Errorf("%w; point TMPDIR at a folder that can be written", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanUp = append(r.cleanUp, func() { _ = os.RemoveAll(dir) })
	return filepath.Abs(dir)
}

func (r *run) close() {
	for _, cleanUp := range r.cleanUp {
		cleanUp()
	}
}

// each takes jobs through one stage, and skips those that are over.
func (r *run) each(ctx context.Context, jobs []*job, stage func(*job, context.Context) error) {
	together.Bounded(together.NewSlots(r.Jobs), jobs, func(j *job) { j.do(ctx, stage) })
}

// finish takes jobs through their last stage.
func (r *run) finish(ctx context.Context, jobs []*job, stage func(*job, context.Context) error) {
	r.each(ctx, jobs, func(j *job, ctx context.Context) error {
		err := stage(j, ctx)
		if err == nil {
			j.end(nil)
		}
		return err
	})
}

// report lists the images in the order of images.yaml. The error is the context's.
func (r *run) report(ctx context.Context, command string) (*Report, error) {
	report := &Report{Version: reportVersion, Command: command, Config: r.config.File, Images: []*Image{}, Notes: r.notes}
	if command != "audit" {
		mirror := r.config.Mirror
		mirror.Layout = r.portablePath(mirror.Layout)
		report.Mirror = mirror.String()
	}
	if r.Shard.Count > 0 {
		report.Shard = fmt.Sprintf("%d/%d", r.Shard.Index, r.Shard.Count)
	}
	for _, j := range r.jobs {
		j.result.Changed, j.result.Bytes = j.changed.Load(), j.bytes.Load()
		report.Images, report.Changed = append(report.Images, j.result), report.Changed || j.result.Changed
	}
	slices.SortStableFunc(report.Images, func(a, b *Image) int { return cmp.Compare(a.Line, b.Line) })
	return report, context.Cause(ctx)
}
