package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// command is a run, with what turns its tasks into events and a report.
type command struct {
	*run.Run
	events    func(Event)
	reporters []*reporter
	started   time.Time
	version   string
	// stale are the names that a prune would remove.
	stale []string
}

// begin starts a command. With rehash, a folder's blob is read before it is believed to be there.
func begin(ctx context.Context, cfg *config.Config, options Options, rehash bool) (r *command, err error) {
	r = &command{events: options.Events, started: time.Now(), version: options.Version}
	if r.events == nil {
		r.events = func(Event) {}
	}
	notice := func(text string) { r.events(Event{Kind: Notice, Text: text}) }
	r.Run, err = run.New(ctx, cfg, run.Options{
		CacheDir: options.CacheDir, Jobs: options.Jobs,
		Lock: options.Lock, Only: options.Only, Shard: resolve.Shard(options.Shard),
		Keyring: options.Keyring, Builder: options.Builder, Observe: r.observe,
		Network: registry.Options{
			Registries: cfg.Registries, StallTimeout: options.StallTimeout,
			Requests: options.Requests, Keychain: options.Keychain, Waiting: notice,
			CreateRepository: options.CreateRepository,
		},
		Disk: layout.Options{Stdin: options.Stdin, Rehash: rehash, Waiting: notice},
	})
	return r, err
}

// report lists the images in the order of images.yaml. The error is the context's.
func (r *command) report(ctx context.Context, name string) (*Report, error) {
	r.mentionWithheld()
	r.mentionMissedAttachments()
	report := &Report{
		Version: reportVersion, Command: name, Config: r.Config.File,
		Images: []*Image{}, Notes: r.Notes, LastingNotes: r.LastingNotes,
		Only: r.Options.Only, Stale: r.stale,
	}
	report.setTime(r.started, time.Now())
	if name != "audit" && r.Config.Mirror != (config.Mirror{}) {
		report.Mirror = r.Paths.Mirror(r.Config.Mirror).String()
	}
	if shard := r.Options.Shard; shard.Count > 0 {
		report.Shard = fmt.Sprintf("%d/%d", shard.Index, shard.Count)
	}
	for _, reporter := range r.reporters {
		adviseInside(r.Config, name, reporter.image.Findings)
		report.Images = append(report.Images, reporter.image)
		report.Changed = report.Changed || reporter.image.Changed
	}
	slices.SortStableFunc(report.Images, func(a, b *Image) int { return cmp.Compare(a.Line, b.Line) })
	return report, context.Cause(ctx)
}

// mentionWithheld tells of the attachments that the run has had to pass over.
func (r *command) mentionWithheld() {
	const maxShown = 3
	if names := r.Pool.Withheld(); len(names) > 0 {
		r.NoteLasting(fmt.Sprintf("A policy of the registry, such as Harbor's against unsigned images, keeps these "+
			"attachments from being read, so they cannot be checked, copied, added to or pruned: %s.",
			text.SomeOf(names, maxShown)))
	}
}

func (r *command) mentionMissedAttachments() {
	for _, host := range r.Finder.Misled() {
		r.Note("%s leaves attachments out of its tag lists, which was seen only after some of its images were done. "+
			"`fixarch publish --recheck` asks for all by name, and copies any that were missed.", host)
	}
	for _, host := range r.Pool.UnsureOfAttachments() {
		r.Note("An endpoint in pull-from of %s failed, so signatures and other attachments that only it has were "+
			"not seen. Once it is back, `fixarch publish --recheck` copies them.", host)
	}
}

// reporter is one task's Observer. It emits the task's events, and keeps only the report's Image of its outcome.
type reporter struct {
	task   *run.Task
	job    int
	events func(Event)
	image  *Image
}

func (r *command) observe(t *run.Task) run.Observer {
	reporter := &reporter{task: t, job: len(r.reporters), events: r.events}
	r.reporters = append(r.reporters, reporter)
	reporter.emit(Event{Kind: Queued})
	return reporter
}

func (r *reporter) emit(e Event) {
	e.Job, e.Image = r.job, r.task.Title
	r.events(e)
}

func (r *reporter) Step(text string) { r.emit(Event{Kind: Step, Text: text}) }

func (r *reporter) Downloaded(expected, received int64) {
	r.emit(Event{Kind: Downloaded, Expected: expected, Received: received})
}

func (r *reporter) Finished(o run.Outcome, err error) {
	r.image = describe(r.task, o, err)
	r.emit(Event{Kind: Finished, Text: string(r.image.Status)})
}
