package run

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Job is one image of a Sync: what its mirrors share.
type Job struct {
	*Task
	sync *syncing

	resolving, wanting sync.Once
	// batchKey is the same for images that will probably have one digest.
	batchKey digest.Digest
	// signsAlone means that no other image of its source's host shares a repository with it.
	signsAlone bool
	// shared is nil until the image is resolved, and again once it has ended.
	*shared
}

type shared struct {
	// lookUps and writers have one for each mirror. There are no writers if nothing is written.
	lookUps []*lookUp
	writers []*apply.Delivery
	// leader is the mirror by whose tags the image is judged.
	leader int
	source resolve.Image
	err    error
	gating gating

	mu   sync.Mutex
	goal Goal
	// copied counts the mirrors that are done with the content.
	copied int
	// reports has one for each mirror that has ended.
	reports []report
}

// FirstTags are the image's names on the first mirror, which has not been asked about them.
func (j *Job) FirstTags() []resolve.Tag {
	return j.sync.run.Resolver().Tags(j.Target, j.sync.lanes[0].Mirror.Mirror)
}

// LookUp gives the tags by which the image is judged. They are the first mirror's, unless that is down or hangs and a
// replica can stand in for it.
func (j *Job) LookUp() ([]resolve.Tag, error) {
	if len(j.lookUps) > 1 && !j.lookUps[0].answers() {
		for at := 1; at < len(j.lookUps); at++ {
			if j.lookUps[at].answers() && j.mayLead(j.lookUps[at].tags) {
				j.leader = at
				break
			}
		}
	}
	return j.lookUps[j.leader].wait()
}

// StandsIn reports whether LookUp has given a replica's tags.
func (j *Job) StandsIn() bool { return j.leader != 0 }

// mayLead reports whether a replica's tags give the verdict that the first mirror's would. Only that mirror knows what
// is its own source, where `overwrite: false` holds a name, and which builds can be used again.
func (j *Job) mayLead(tags []resolve.Tag) bool {
	settings := j.Target.Image
	first := j.sync.lanes[0].Address
	if _, inside := first.NameOf(j.Target.Source); inside {
		return false
	}
	repeatable := settings.Recipe == nil && settings.Patch == nil && len(settings.PlatformTags) == 0
	return !slices.ContainsFunc(tags, func(tag resolve.Tag) bool {
		asLocked := tag.InLock() && tag.Current == tag.Locked.Digest
		return tag.Locked.InPlace || !asLocked && (!tag.Overwrite || !repeatable)
	})
}

// Sink uploads blobs to every mirror while they are read. repositories are the leading mirror's, and may be none.
func (j *Job) Sink(repositories []config.Reference) blob.Sink {
	if len(repositories) == 0 || len(j.writers) == 0 {
		return nil
	}
	var sinks []blob.Sink
	for at, l := range j.sync.lanes {
		var there []config.Reference
		for _, repository := range repositories {
			name, _ := j.sync.lanes[j.leader].Address.NameOf(repository)
			there = append(there, l.Address.At(name))
		}
		sinks = append(sinks, j.writers[at].Sink(there, at == j.leader && j.isFirstVisit()))
	}
	return j.sync.run.Fetcher.Tee(sinks, j.Downloaded)
}

// isFirstVisit reports whether the leading mirror has none of the image's tags, and the lock none of its repositories.
func (j *Job) isFirstVisit() bool {
	return !slices.ContainsFunc(j.source.Tags, func(tag resolve.Tag) bool {
		repository, _ := config.SplitName(tag.Name)
		return tag.Current != "" || j.sync.locked[repository]
	})
}

func (j *Job) resolve(ctx context.Context) {
	j.resolving.Do(func() {
		if early := j.ahead; early != nil && early != j {
			early.resolve(ctx)
			j.shared, j.batchKey = early.shared, early.batchKey
			return
		}
		j.shared = &shared{gating: gating{led: make(chan struct{})}}
		for _, l := range j.sync.lanes {
			j.lookUps = append(j.lookUps, j.sync.run.newLookUp(ctx, j.Target, l.Mirror.Mirror))
		}
		j.source, j.err = UnlessStopped(ctx, func() (resolve.Image, error) { return j.sync.Resolve(ctx, j) })
		j.batchKey = cmp.Or(j.source.Entry.Digest, j.source.Entry.SourceDigest)
	})
}

// want gives the goal for a mirror. Its content is read from another that has it already, to spare the source, and
// from any that has a blob which the source has lost.
func (j *Job) want(ctx context.Context, l *lane) (Goal, error) {
	j.resolve(ctx)
	j.wanting.Do(func() {
		for _, to := range j.sync.Destinations {
			j.writers = append(j.writers, to.Begin(j.Task))
		}
		if j.err == nil {
			j.goal, j.err = UnlessStopped(ctx, func() (Goal, error) { return j.sync.Want(ctx, j, j.source) })
		}
	})
	j.mu.Lock()
	goal := j.goal
	j.mu.Unlock()
	if goal.Content.Root == nil || len(j.writers) < 2 {
		return goal, j.err
	}
	open := func(m resolve.Mirror) store.Reader { return m.Open(m.Address.At(j.Target.Names[0])) }
	mirrors := j.elsewhere(l).Mirrors
	others := func() []store.Reader {
		found, _ := mirrors(false)
		return filter.Map(found, open)
	}
	wrap := func(from store.Reader) store.Reader {
		from = store.OrElse(from, others)
		for _, other := range j.sync.lanes {
			if other != l && from.Name().Host != "" {
				from = j.sync.run.prefer(other.to.KnownBlobs(), from)
			}
		}
		return from
	}
	goal.Content = goal.Content.With(func(root *image.Node) *image.Node { return root.ReadingFrom(wrap) })
	return goal, j.err
}

// doneCopying lets the content go once every mirror has called it.
func (j *Job) doneCopying() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.copied++
	if j.copied < len(j.sync.lanes) {
		return
	}
	j.goal.Content = plan.Content{}
	if j.goal.Release != nil {
		j.goal.Release()
	}
}

// elsewhere is where a mirror may get the digests that it lacks.
func (j *Job) elsewhere(own *lane) observe.Elsewhere {
	others := slices.Delete(slices.Clone(j.lookUps), own.at, own.at+1)
	e := observe.Elsewhere{Mirrors: func(patient bool) ([]resolve.Mirror, bool) { return answering(others, patient) }}
	if source := j.Target.Source; j.sync.FromUpstream && source.Archive != "-" {
		e.Upstream = j.sync.run.Pool.Source(source)
		if withURLs := j.sync.run.Resolver().WithURLs; withURLs != nil {
			e.Upstream = withURLs(e.Upstream)
		}
	}
	return e
}
