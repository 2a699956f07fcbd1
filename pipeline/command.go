package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// command is a run, with what turns its tasks into events and a report.
type command struct {
	*run.Run
	reporter *reporter
	started  time.Time
}

// begin starts a command. With rehash, a folder's blob is read before it is believed to be there.
func begin(ctx context.Context, cfg *config.Config, options Options, rehash bool) (*command, error) {
	started := time.Now()
	reporter := &reporter{events: options.Events, images: map[*run.Task]*Image{}}
	r, err := run.New(ctx, cfg, run.Options{
		CacheDir: options.CacheDir, Jobs: options.Jobs,
		Lock: options.Lock, Only: options.Only, Shard: resolve.Shard(options.Shard),
		Keyring: options.Keyring, Builder: options.Builder, Observer: reporter,
		Network: registry.Options{
			Registries: cfg.Registries, StallTimeout: options.StallTimeout,
			Requests: options.Requests, Keychain: options.Keychain, Waiting: reporter.notice,
		},
		Disk: layout.Options{Stdin: options.Stdin, Rehash: rehash, Waiting: reporter.notice},
	})
	return &command{r, reporter, started}, err
}

// report lists the images in the order of images.yaml. The error is the context's.
func (r *command) report(ctx context.Context, name string) (*Report, error) {
	report := &Report{
		Version: reportVersion, Command: name, Config: r.Config.File,
		Images: []*Image{}, Notes: r.Notes, LastingNotes: r.LastingNotes,
	}
	report.setTime(r.started, time.Now())
	if name != "audit" && r.Config.Mirror != (config.Mirror{}) {
		report.Mirror = r.Paths.Mirror(r.Config.Mirror).String()
	}
	if shard := r.Options.Shard; shard.Count > 0 {
		report.Shard = fmt.Sprintf("%d/%d", shard.Index, shard.Count)
	}
	for _, t := range r.Tasks {
		image := r.reporter.images[t]
		report.Images = append(report.Images, image)
		report.Changed = report.Changed || image.Changed
	}
	slices.SortStableFunc(report.Images, func(a, b *Image) int { return cmp.Compare(a.Line, b.Line) })
	return report, context.Cause(ctx)
}

// reporter is the run's Observer. It emits the events, and keeps only the report's Image of each task that ends.
type reporter struct {
	events func(Event)

	mu     sync.Mutex
	images map[*run.Task]*Image
}

func (r *reporter) emit(e Event) {
	if r.events != nil {
		r.events(e)
	}
}

func (r *reporter) notice(text string) { r.emit(Event{Kind: Notice, Text: text}) }

func (r *reporter) Queued(t *run.Task) { r.emit(Event{Kind: Queued, Job: t.ID, Image: t.Title}) }

func (r *reporter) Step(t *run.Task, text string) {
	r.emit(Event{Kind: Step, Job: t.ID, Image: t.Title, Text: text})
}

func (r *reporter) Downloaded(t *run.Task, expected, received int64) {
	r.emit(Event{Kind: Downloaded, Job: t.ID, Image: t.Title, Expected: expected, Received: received})
}

func (r *reporter) Ended(t *run.Task, o run.Outcome, err error) {
	image := describe(t, o, err)
	r.mu.Lock()
	r.images[t] = image
	r.mu.Unlock()
	r.emit(Event{Kind: Finished, Job: t.ID, Image: t.Title, Text: string(image.Status)})
}
