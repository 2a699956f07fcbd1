package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Sync brings every mirror to what a command wants of some images. The command only works that out. Each mirror is then
// observed, planned for and written on its own, with slots of its own, so that none waits for another.
type Sync struct {
	// Resolve finds an image's digests. Want makes of that what the mirrors should hold. Each is called once for an
	// image, in the slot of the first mirror that gets to it.
	Resolve func(context.Context, *Job) (resolve.Image, error)
	Want    func(context.Context, *Job, resolve.Image) (Goal, error)

	// Destinations are the config's mirrors. Without them the plans are only reported.
	Destinations []*apply.Destination
	Verifiers    []attach.Verifier
	// Thorough looks at every manifest, blob and signature, whatever the lock says.
	Thorough bool
	// FromUpstream lets the sources complete what a mirror has lost.
	FromUpstream bool
	// AllOrNone copies every image before any tag moves, and moves none if one is corrupt.
	AllOrNone bool
	// Admit, if set, may refuse an image on one mirror, by what its tags hold there.
	Admit func(*Job, resolve.Image, []resolve.Tag) error
	// Gate, if set, is asked about each new platform before it is signed.
	Gate Gate
	// BeforeMoving, if set, is called before each name moves.
	BeforeMoving func(name string) error
}

// Goal is what a command wants of one image, and what is to be said of it.
type Goal struct {
	plan.Image
	// Current means that the leading mirror has been found to hold, signed, the names that follow their source.
	Current bool
	// Success is reported if a mirror serves the image, and otherwise Failure.
	Success Outcome
	Failure stage.Summary
	// Refusal fails the image once the names that can be served are.
	Refusal error
	// IfNoCopy gives the error for a digest that no mirror holds whole.
	IfNoCopy func(name string, lost error) error
	// Release, if set, is called once every mirror has copied the content.
	Release func()
}

// lane is one mirror's way through a Sync.
type lane struct {
	*observe.Mirror
	sync *syncing
	// at is the mirror's place in the config.
	at    int
	slots *sched.Room
	// to is nil if nothing is written.
	to        *apply.Destination
	estimator inspect.Estimator
}

// syncing is a Sync at work.
type syncing struct {
	Sync
	run   *Run
	lanes []*lane
	reads resolve.Reads
	// locked has the repositories of the lock's names.
	locked  map[string]bool
	corrupt atomic.Bool
}

// Sync takes the tasks to their end.
func (r *Run) Sync(ctx context.Context, tasks []*Task, how Sync) {
	s := &syncing{Sync: how, run: r, reads: r.readsOf(tasks), locked: map[string]bool{}}
	for name := range r.Lock.Names {
		repository, _ := config.SplitName(name)
		s.locked[repository] = true
	}
	for i, mirror := range r.ReadOnlyMirrors() {
		l := &lane{sync: s, at: i, slots: r.Slots(i), estimator: inspect.Estimator{Fetcher: r.Fetcher}}
		if how.Destinations != nil {
			l.to = how.Destinations[i]
			mirror = l.to.Mirror()
		}
		l.Mirror = &observe.Mirror{
			Mirror: mirror, Fetcher: r.Fetcher, Finder: r.Finder, Gaps: &r.gaps,
			Formats: plan.Formats(r.Config.Signing), Verifiers: how.Verifiers,
		}
		s.lanes = append(s.lanes, l)
	}
	jobs := s.jobs(tasks)
	groups := r.groups(jobs)
	for _, group := range groups {
		group[0].signsAlone = len(group) == 1 && !how.AllOrNone
	}
	_ = sched.Each(s.lanes, func(_ int, l *lane) error {
		if how.AllOrNone {
			l.allOrNone(ctx, jobs)
		} else {
			l.schedule(ctx, groups)
		}
		return nil
	})
}

func (s *syncing) jobs(tasks []*Task) []*Job {
	return filter.Map(tasks, func(t *Task) *Job { return &Job{Task: t, sync: s} })
}

// readsOf is what images.yaml reads from the mirrors, with the selectors' tags of the lock and of the tasks.
func (r *Run) readsOf(tasks []*Task) resolve.Reads {
	// Choosing the images has found any mistake.
	targets, _ := r.Resolver().ListedNames(r.Lock)
	for _, t := range tasks {
		for _, name := range t.Target.Names {
			targets[name] = t.Target
		}
	}
	return r.Resolver().Reads(targets)
}

// groups are the repository groups in the order of their names, each split by source host.
func (r *Run) groups(jobs []*Job) [][]*Job {
	groupOf := resolve.Groups(r.Config)
	nameOf := func(j *Job) string { return groupOf[j.Target.Image] }
	sorted := slices.Clone(jobs)
	slices.SortStableFunc(sorted, func(a, b *Job) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return filter.GroupBy(sorted, func(j *Job) [2]string { return [2]string{nameOf(j), j.Target.Source.Host} })
}

// schedule works on all repository groups at once. An unsigned image goes to its end alone. Signed ones wait for their
// batch, which has images of one source host only, so that none waits for another's host.
func (l *lane) schedule(ctx context.Context, groups [][]*Job) {
	hostOf := func(group []*Job) string { return group[0].Target.Source.Host }
	sched.Jobs(l.slots, groups, hostOf, func(_ int, group []*Job) {
		host := hostOf(group)
		if l.sync.run.Config.Signing == nil {
			sched.Spread(l.slots, host, group, func(j *Job) { l.finish(ctx, []*delivery{l.begin(ctx, j)}) })
			return
		}
		sched.Spread(l.slots, host, group, func(j *Job) { j.resolve(ctx) })
		// The last of a batch to be copied finishes all.
		var work []func()
		for _, batch := range batches(group, func(j *Job) digest.Digest { return j.batchKey }) {
			deliveries := make([]*delivery, len(batch))
			var begun atomic.Int64
			for i, j := range batch {
				work = append(work, func() {
					deliveries[i] = l.begin(ctx, j)
					if begun.Add(1) == int64(len(batch)) {
						l.finish(ctx, deliveries)
						clear(deliveries) // a long run keeps only the results
					}
				})
			}
		}
		sched.Spread(l.slots, host, work, func(do func()) { do() })
	})
}

// allOrNone is for an archive, where only copying shows a damaged blob.
func (l *lane) allOrNone(ctx context.Context, jobs []*Job) {
	deliveries := make([]*delivery, len(jobs))
	sched.Jobs(l.slots, jobs, nil, func(i int, j *Job) {
		deliveries[i] = l.begin(ctx, j)
		for _, p := range deliveries[i].plans {
			if errors.Is(p.err, store.ErrCorrupt) {
				deliveries[i].err = fault.Refusal{Reason: p.err}
				l.sync.corrupt.Store(true)
			}
		}
	})
	if l.sync.corrupt.Load() {
		for _, d := range deliveries {
			d.err = cmp.Or(d.err, ErrAnotherImage)
		}
	}
	all := batches(deliveries, func(d *delivery) digest.Digest { return d.job.batchKey })
	sched.Jobs(l.slots, all, nil, func(_ int, batch []*delivery) { l.finish(ctx, batch) })
}

// ErrAnotherImage refuses an image of an archive that is not imported as a whole.
var ErrAnotherImage = fault.Refuse("not imported, because another of the images cannot be")

// batches sorts the images by digest and groups those that are signed together, with each digest in one batch.
// They stay small because some registries soon remove manifests that have no tag.
func batches[T any](images []T, digestOf func(T) digest.Digest) (all [][]T) {
	const size = 32
	images = slices.SortedStableFunc(slices.Values(images), func(a, b T) int {
		return cmp.Compare(digestOf(a), digestOf(b))
	})
	for i, image := range images {
		continues := i > 0 && digestOf(image) != "" && digestOf(image) == digestOf(images[i-1])
		if i == 0 || len(all[len(all)-1]) >= size && !continues {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], image)
	}
	return all
}
