package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/plan/guard"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// delivery is one image on one mirror: a plan for each of its repositories, as far as they have been carried out.
type delivery struct {
	job   *Job
	plans []*progress
	// err is a failure before there were plans.
	err error
	// bytes is what plans that are not carried out would upload.
	bytes int64
}

// progress is a plan under way. After a failure none of its further steps is run.
type progress struct {
	plan.Plan
	done []plan.Step
	err  error
	// signedWithCopy means that the first step of Serve has been run with the Copy step, and gave signErr.
	signedWithCopy bool
	signErr        error
	// lost is the error for a name whose digest could not be had, and unsure means that a history may be incomplete.
	lost   error
	unsure bool
}

// These are for a digest of the lock that cannot be had from any mirror.
var (
	errNoCopy      = errors.New("no mirror holds it whole any more")
	errCopyUnknown = errors.New("only a mirror that cannot be read may still hold it whole")
)

// begin observes the mirror, makes the image's plans, has them checked, copies their content, and has that pass
// the gate.
func (l *lane) begin(ctx context.Context, j *Job) *delivery {
	d := &delivery{job: j}
	goal, err := j.want(ctx, l)
	defer l.endTurn(j)
	var tags []resolve.Tag
	if err == nil {
		tags, err = j.lookUps[l.at].wait()
	}
	if err == nil && l.sync.Admit != nil {
		err = l.sync.Admit(j, j.source, tags)
	}
	if err != nil {
		d.err = err
		j.doneCopying()
		return d
	}
	d.plans, _ = sched.Map(goal.On(tags, l.sync.lanes[0].Address), func(wanted plan.Wanted) (*progress, error) {
		return l.planAndCopy(ctx, j, goal, wanted), nil
	})
	if l.to == nil {
		d.estimate(ctx, l, tags)
	}
	for _, p := range d.plans {
		// Many plans wait to be signed, so they let go of their trees.
		for i := range p.Copy {
			p.Copy[i].Tree = nil
		}
		if p.err == nil {
			p.done = slices.Clone(p.Copy)
		}
	}
	j.doneCopying()
	d.err = l.passGate(ctx, d, goal)
	return d
}

// planAndCopy plans again if an earlier digest turns out not to be had, since that must not hold its name back.
func (l *lane) planAndCopy(ctx context.Context, j *Job, goal Goal, wanted plan.Wanted) *progress {
	wanted.InUse.Read = l.sync.reads.Digests(wanted.Repository)
	observed, unsure, err := l.Names(ctx, observe.Names{
		Wanted: wanted, Depth: l.depth(j, goal), Content: goal.Content, Elsewhere: j.elsewhere(l),
	})
	if err != nil {
		return &progress{err: err}
	}
	// refused has the earlier digests that the mirror does not take.
	refused := map[digest.Digest]bool{}
	for {
		p := newProgress(goal, wanted, observed, unsure, refused)
		if p.err != nil || l.to == nil {
			return p
		}
		if l.signsWithCopy(j, p.Plan) {
			p.signedWithCopy = true
			p.err, p.signErr = j.writers[l.at].CopyAndSign(ctx, p.Repository, p.Copy[0], p.Serve[0])
			return p
		}
		failures := make([]error, len(p.Copy))
		p.err = sched.Each(p.Copy, func(i int, step plan.Step) error {
			step.RootByTag = step.RootByTag && l.sync.Gate == nil // the gate reads it before it has a tag
			failures[i] = j.writers[l.at].Copy(ctx, p.Repository, step)
			return failures[i]
		})
		if p.err == nil || ctx.Err() != nil {
			return p
		}
		for i, step := range p.Copy {
			if failures[i] == nil {
				continue
			}
			if original := goal.Content.Original; original != nil && original.Root.Digest == step.Digest {
				p.err = plan.OriginalError(failures[i])
				return p
			}
			needsIt := func(name plan.Served) bool { return name.Digest == step.Digest }
			refused[step.Digest] = errors.Is(failures[i], store.ErrNoAttestations)
			lost := errors.As(failures[i], new(*spool.SourceError))
			if slices.ContainsFunc(wanted.Serve, needsIt) || !lost && !refused[step.Digest] {
				p.err = failures[i]
				return p
			}
			delete(observed.Contents, step.Digest)
			observed.Damaged[step.Digest] = true
			unsure = unsure || lost && !errors.Is(failures[i], store.ErrNotFound)
		}
	}
}

// signsWithCopy reports whether nothing comes between a plan's one Copy step and the signing of its digest: no other
// step, no gate, and no other image.
func (l *lane) signsWithCopy(j *Job, p plan.Plan) bool {
	if !j.signsAlone || l.sync.Gate != nil || len(p.Copy) != 1 || len(p.Keep) > 0 {
		return false
	}
	signing := filter.Where(p.Serve, func(step plan.Step) bool { return step.Action == plan.Sign })
	return len(signing) == 1 && signing[0].Digest == p.Copy[0].Digest
}

// newProgress makes a plan, has it checked, and says what it cannot get.
func newProgress(
	goal Goal, wanted plan.Wanted, observed plan.Observed, unsure bool, refused map[digest.Digest]bool,
) *progress {
	p := &progress{Plan: plan.Make(wanted, observed), unsure: unsure}
	if err := guard.Check(wanted, observed, p.Plan); err != nil {
		return &progress{err: err}
	}
	for _, h := range p.Unavailable {
		isName := slices.ContainsFunc(wanted.Serve, func(name plan.Served) bool { return name.Tag == h.Tag })
		switch {
		case isName && unsure:
			p.lost = fmt.Errorf("%s: %w", h.Digest, errCopyUnknown)
		case isName:
			p.lost = goal.IfNoCopy(h.Name, fmt.Errorf("%s: %w", h.Digest, errNoCopy))
		case refused[h.Digest]:
			p.Notes = append(p.Notes, fmt.Sprintf("On %s, the history of %s lacks %s: %v.",
				wanted.Repository.Host, h.Name, h.Digest, store.ErrNoAttestations))
		case unsure:
			p.Notes = append(p.Notes, fmt.Sprintf("The history of %s lacks %s: %v.", h.Name, h.Digest, errCopyUnknown))
		default:
			p.Notes = append(p.Notes, fmt.Sprintf("The history of %s has lost %s: %v.", h.Name, h.Digest, errNoCopy))
		}
	}
	return p
}

func (l *lane) depth(j *Job, goal Goal) observe.Depth {
	switch {
	case l.sync.Thorough:
		return observe.Thorough
	case l.at != j.leader && !l.sync.AllOrNone: // an archive may bring new signatures for an old digest
		return observe.Trusting
	case goal.Current:
		return observe.Checked
	}
	return observe.Fresh
}
