package run

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Observer hears of one task's progress and of its end.
type Observer interface {
	stage.Progress
	Finished(o Outcome, err error)
}

// Task is one image of a run. It passes its progress on, and ends once.
type Task struct {
	Observer
	Target config.Target
	// Title is what events and the report call the image, and Names are its names there.
	Title string
	Names []string
	Paths portable.Paths

	ended, failed bool
	entries       map[string]lock.Entry
	// ahead, if set, has begun to resolve the image before its Sync.
	ahead *Job
}

// NewTask adds an image to the run.
func (r *Run) NewTask(target config.Target) *Task {
	t := &Task{Target: target, Title: r.Paths.Ref(target.Source).String(), Paths: r.Paths}
	for _, mirror := range r.Config.Mirrors() {
		for _, name := range target.Names {
			t.Names = append(t.Names, r.Paths.Ref(mirror.At(name)).String())
		}
	}
	r.Tasks = append(r.Tasks, t)
	t.Observer = r.Options.Observe(t)
	return t
}

// End gives the task its outcome. It blames a run that was stopped for whatever failed then.
func (t *Task) End(ctx context.Context, o Outcome, err error) {
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	t.ended = true
	t.failed = err != nil
	t.entries = o.Entries
	t.Finished(o, err)
}

// Ended reports whether End has been called.
func (t *Task) Ended() bool { return t.ended }

// Failed reports whether the task ended with an error, be it the image's fault or not.
func (t *Task) Failed() bool { return t.failed }

// AnyEnded reports whether any of the run's tasks has ended.
func (r *Run) AnyEnded() bool { return slices.ContainsFunc(r.Tasks, (*Task).Ended) }

// Entries are all that the tasks have for the lock.
func (r *Run) Entries() map[string]lock.Entry {
	entries := map[string]lock.Entry{}
	for _, t := range r.Tasks {
		maps.Copy(entries, t.entries)
	}
	return entries
}

// UnlessStopped does one image's work, unless the run has been stopped.
func UnlessStopped[T any](ctx context.Context, work func() (T, error)) (none T, err error) {
	if err := context.Cause(ctx); err != nil {
		return none, err
	}
	return work()
}

// Each takes the tasks from start to end, side by side.
func (r *Run) Each(ctx context.Context, tasks []*Task, work func(context.Context, *Task) (Outcome, error)) {
	sourceHost := func(t *Task) string { return t.Target.Source.Host }
	sched.Jobs(r.Jobs, tasks, sourceHost, func(_ int, t *Task) {
		o, err := UnlessStopped(ctx, func() (Outcome, error) { return work(ctx, t) })
		t.End(ctx, o, err)
	})
}

// Outcome is what the stages gave for one image.
type Outcome struct {
	Summary stage.Summary
	Planned Planned
	// Repaired means a new digest, and Verbatim a faulty image that is copied as images.yaml asks.
	Repaired, Verbatim bool
	// Archived are the image's names in an export, which replace those on the mirror.
	Archived []string
	// Pruned are the tags that a prune deleted or left.
	Pruned []prune.Tag
	// Entries are for the lock.
	Entries map[string]lock.Entry
}

// Published is the outcome for an image that is on the mirror, or would be.
func Published(settings *config.Image, s stage.Summary) Outcome {
	switch {
	case settings.Verbatim() && fault.IfAny(s.Findings) != nil:
		return Outcome{Summary: s, Verbatim: true}
	case s.NewDigest():
		return Outcome{Summary: s.Repaired(), Repaired: true}
	}
	return Outcome{Summary: s}
}
