package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// task is one image's place in a run: it passes progress on as events, and ends once.
type task struct {
	target config.Target
	id     int
	// title is what events and the report call the image, and names are its names there.
	title  string
	names  []Name
	paths  portable.Paths
	events func(Event)

	// result and entries are set by end, and by nothing else.
	result  *Image
	entries map[string]lock.Entry
}

func (r *run) newTask(target config.Target) *task {
	t := &task{
		target: target, id: len(r.tasks), title: r.paths.Ref(target.Source).String(),
		paths: r.paths, events: r.options.Events,
	}
	for _, mirror := range r.config.Mirrors() {
		for _, name := range target.Names {
			t.names = append(t.names, Name{Reference: r.paths.Ref(mirror.At(name)).String()})
		}
	}
	r.tasks = append(r.tasks, t)
	t.emit(Event{Kind: Queued})
	return t
}

func (t *task) emit(e Event) {
	e.Job, e.Image = t.id, t.title
	t.events(e)
}

func (t *task) Step(text string) { t.emit(Event{Kind: Step, Text: text}) }

func (t *task) Downloaded(expected, received int64) {
	t.emit(Event{Kind: Downloaded, Expected: expected, Received: received})
}

// end blames a run that was stopped for whatever failed then.
func (t *task) end(ctx context.Context, o outcome, err error) {
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	t.result, t.entries = t.describe(o, err), o.entries
	t.emit(Event{Kind: Finished, Text: string(t.result.Status)})
}

func (t *task) sourceHost() string { return t.target.Source.Host }

func (t *task) ended() bool { return t.result != nil }

func (r *run) anyEnded() bool { return slices.ContainsFunc(r.tasks, (*task).ended) }

// unlessStopped runs one image's work, unless the run has been stopped.
func unlessStopped[T any](ctx context.Context, work func() (T, error)) (none T, err error) {
	if err := context.Cause(ctx); err != nil {
		return none, err
	}
	return work()
}

// each takes the tasks from start to end, side by side.
func (r *run) each(ctx context.Context, tasks []*task, work func(context.Context, *task) (outcome, error)) {
	sched.Start(r.jobs(), tasks, (*task).sourceHost, func(t *task) {
		o, err := unlessStopped(ctx, func() (outcome, error) { return work(ctx, t) })
		t.end(ctx, o, err)
	})()
}
