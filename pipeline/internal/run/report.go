package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Step is a step of a plan, with the repository or tag that it is about.
type Step struct {
	Action plan.Action
	Ref    config.Reference
	Digest digest.Digest
}

// Release is a digest that a plan releases in a repository.
type Release struct {
	Repository config.Reference
	plan.Release
}

// Planned is what an image's plans have done, or would do.
type Planned struct {
	apply.Written
	// Tags has the state of each name that was reached.
	Tags     []plan.Tag
	Steps    []Step
	Released []Release
	Notes    []string
}

// AddSteps takes in some of a repository's steps, and what they release.
func (p *Planned) AddSteps(repository config.Reference, steps []plan.Step, released []plan.Release) {
	for _, step := range steps {
		p.Steps = append(p.Steps, Step{step.Action, store.Tagged(repository, step.Tag), step.Digest})
	}
	for _, release := range released {
		if !release.Gone {
			p.Released = append(p.Released, Release{repository, release})
		}
	}
}

// report is what came of an image on one mirror.
type report struct {
	Planned
	at  int
	err error
	// unsure means that the mirror may lack a part of a history that another has.
	unsure bool
}

// estimate finds how much a plan that is not carried out would upload.
func (d *delivery) estimate(ctx context.Context, l *lane, tags []resolve.Tag) {
	for _, p := range d.plans {
		for _, step := range p.Copy {
			uploads, err := l.estimator.Uploads(ctx, step.Tree.Leaves(), tags)
			p.err = cmp.Or(p.err, err)
			for _, blob := range uploads {
				d.bytes += blob.Size
			}
		}
	}
}

func (l *lane) report(d *delivery) report {
	r := report{at: l.at, err: d.err}
	for _, p := range d.plans {
		complete := d.err == nil && p.err == nil
		for _, name := range p.Names {
			moved := slices.ContainsFunc(p.done, func(step plan.Step) bool { return step.Tag == name.Ref.Tag })
			if complete || moved {
				r.Tags = append(r.Tags, name)
			}
		}
		if complete {
			r.AddSteps(p.Repository, p.done, p.Released)
			r.Notes = append(r.Notes, p.Notes...)
		} else {
			r.AddSteps(p.Repository, p.done, nil)
		}
		r.err = cmp.Or(r.err, p.err, p.lost)
		r.unsure = r.unsure || p.unsure
	}
	if l.to != nil {
		r.Written = d.job.writers[l.at].End()
		return r
	}
	isContent := func(step Step) bool { return step.Action != plan.Sign }
	r.Changed = len(r.Steps) > 0
	r.Content = slices.ContainsFunc(r.Steps, isContent)
	r.Bytes = d.bytes
	return r
}

// ended takes in one mirror's report. The last of them ends the task.
func (j *Job) ended(ctx context.Context, r report) {
	j.mu.Lock()
	j.reports = append(j.reports, r)
	last := len(j.reports) == len(j.sync.lanes)
	j.mu.Unlock()
	if !last {
		return
	}
	slices.SortFunc(j.reports, func(a, b report) int { return cmp.Compare(a.at, b.at) })
	o, err := j.outcome()
	j.shared = nil // a long run keeps only the results
	j.End(ctx, o, err)
}

func (j *Job) outcome() (Outcome, error) {
	var sum Planned
	for _, r := range j.reports {
		sum.Written = sum.Plus(r.Written)
		sum.Tags = append(sum.Tags, r.Tags...)
		sum.Steps = append(sum.Steps, r.Steps...)
		sum.Released = append(sum.Released, r.Released...)
		sum.Notes = append(sum.Notes, r.Notes...)
	}
	err := j.failure()
	if err != nil && len(sum.Tags) == 0 {
		return Outcome{Summary: j.goal.Failure, Planned: sum}, err
	}
	o := j.goal.Success
	o.Planned = sum
	o.Entries = j.entries(sum.Tags)
	first := j.sync.lanes[0].Address
	o.Summary = stage.Join(o.Summary, stage.Of(plan.PutBack(sum.Tags, first)...))
	return o, err
}

// failure is the first mirror's error, and what has failed on the replicas alone.
func (j *Job) failure() error {
	if j.err != nil {
		return j.err
	}
	failures := []error{j.goal.Refusal, j.reports[0].err}
	for _, r := range j.reports[1:] {
		if r.err == nil || j.reports[0].err != nil && r.err.Error() == j.reports[0].err.Error() {
			continue
		}
		// Whatever the cause, it is the replica that failed, and not the image that is faulty.
		address := j.Paths.Mirror(j.sync.lanes[r.at].Address)
		failures = append(failures, fmt.Errorf("the replica %s: %s", address, r.err.Error()))
	}
	return errors.Join(failures...)
}

// entries has each name that some mirror serves as it should. What the others lack changes nothing of its history.
func (j *Job) entries(reached []plan.Tag) map[string]lock.Entry {
	served := map[string]plan.Tag{}
	for _, tag := range reached {
		if tag.State != plan.Held {
			served[tag.Name] = tag
		}
	}
	failed := slices.ContainsFunc(j.reports, func(r report) bool { return r.err != nil })
	unsure := slices.ContainsFunc(j.reports, func(r report) bool { return r.unsure })
	entries := map[string]lock.Entry{}
	for _, name := range j.goal.Names {
		tag, found := served[name.Name]
		entry := name.Entry
		// An archive without a lock has nothing to add to ours, and neither has somebody else's digest.
		if !found || entry.Source == "" {
			continue
		}
		entry.Behind = isBehind(entry, tag.Locked, failed, unsure)
		entries[name.Name] = entry
	}
	return entries
}

// isBehind reports whether a mirror may lack something of an entry for which the name's tag would vouch. failed and
// unsure say what became of this run on any mirror.
func isBehind(entry, locked lock.Entry, failed, unsure bool) bool {
	hasMore := len(entry.Kept())+len(entry.Expired) > 0 || entry.Original || entry.LeftOriginal != ""
	changed := locked.Behind || entry.MovedSince(locked) || entry.OriginalDigest() != locked.OriginalDigest()
	grown := entry.ForeignLayers && (locked.Behind || locked.Digest != "" && !locked.ForeignLayers)
	return hasMore && (unsure || failed && changed) || failed && grown
}
