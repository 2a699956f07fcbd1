package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// PublishOptions change how Publish works, and so what Plan reports.
type PublishOptions struct {
	// Locked uses the lock's digests, fails if the lock does not cover the config, and does not write it.
	Locked bool
	// Refresh lets rebuilds take newer base images.
	Refresh bool
	// Recheck looks at every child, blob and signature, and restores what is gone, even where the lock says that
	// nothing has changed.
	Recheck bool
	// Run starts each repaired platform, and every platform of an image that has `run`, before tagging.
	Run bool
	// Plan, if set, is the JSON report of a plan. Publish takes its source digests, and refuses an image whose
	// settings, result or tags on the mirror are not the plan's.
	Plan string
	// Gate, if set, is asked about each new platform once that is on the mirror by digest, before it is signed.
	Gate Gate
}

// Publish brings the mirror up to date. Each tag moves last, once every platform,
// blob and signature is there. A report may come with an error: it then says
// what was done before the run was stopped, or before the lock could not be written.
func Publish(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	if err := refuseImported(cfg); err != nil {
		return nil, err
	}
	if how.Plan != "" && how.Locked {
		return nil, run.Usage("--plan takes the digests from a plan, and --locked from the lock: choose one")
	}
	var planned *reviewed
	if how.Plan != "" {
		var err error
		if planned, options, err = readPlan([]byte(how.Plan), cfg, options); err != nil {
			return nil, err
		}
		if how.Refresh && !planned.refresh {
			return nil, run.Usage("the plan was made without --refresh: leave that out, or plan again with it")
		}
		how.Refresh = planned.refresh
	}
	r, err := begin(ctx, cfg, options, how.Recheck)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := run.RequireSigningKey(cfg); err != nil {
		return nil, err
	}
	stages, err := r.newStages(ctx, how, planned)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	signers, tasks, err := r.openKeysAndChoose(ctx, stages)
	if err != nil {
		return nil, err
	}
	stages = stages.checking(r.Signatures(run.AsVerifiers(signers), how.Recheck))
	stages.builder = r.Builder()
	sync := stages.sync()
	if how.Gate != nil {
		sync.Gate = newGatekeeper(how.Gate).check
	}
	if sync.Destinations, err = r.Destinations(ctx, signers); err != nil {
		return nil, err
	}
	r.Sync(ctx, tasks, sync)
	r.mentionStale(r.Entries())
	r.mentionNeedless()
	report, err := r.report(ctx, "publish")
	if how.Locked {
		return report, err
	}
	var attempts []resolve.Attempt
	for _, t := range tasks {
		attempts = append(attempts, resolve.Attempt{Target: t.Target, Failed: t.Failed()})
	}
	entries := stages.resolver.WithUnpublished(r.Entries(), attempts, len(options.Only) > 0)
	saveErr := r.SaveLock(entries)
	if saveErr != nil && !errors.Is(saveErr, lock.ErrOverlap) {
		saveErr = fmt.Errorf("%w; a publish with --locked does not write it", saveErr)
	}
	return report, errors.Join(err, saveErr)
}

// openKeysAndChoose does both at once where it may, since a key takes as long to open as several requests. The first
// images are then resolved too, until ctx ends.
func (r *command) openKeysAndChoose(
	ctx context.Context, s stages,
) (signers []attach.Signer, tasks []*run.Task, err error) {
	if !r.MayReadAhead() {
		if signers, err = r.LoadSigners(ctx); err != nil {
			return nil, nil, err
		}
		tasks, err = r.choose(ctx, s)
		return signers, tasks, err
	}
	listing, stopListing := context.WithCancelCause(ctx)
	defer stopListing(nil)
	err = sched.All(
		func() (err error) {
			if signers, err = r.LoadSigners(ctx); err != nil {
				stopListing(err)
			}
			return err
		},
		func() (err error) {
			if tasks, err = r.choose(listing, s); err == nil {
				r.ResolveAhead(ctx, tasks, s.sync().Resolve)
			}
			return err
		},
	)
	return signers, tasks, err
}

// Plan reports what Publish would do. It writes nothing, and needs neither a builder nor a private key.
func Plan(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	if err := refuseImported(cfg); err != nil {
		return nil, err
	}
	r, err := begin(ctx, cfg, options, how.Recheck)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	stages, err := r.newStages(ctx, how, nil)
	if err != nil {
		return nil, err
	}
	verifiers := r.LoadVerifiersIfAny(ctx, "The plan leaves signatures out")
	stages = stages.checking(r.Signatures(verifiers, how.Recheck))
	tasks, err := r.choose(ctx, stages)
	if err != nil {
		return nil, err
	}
	var inputs sched.Once[*run.Task, *Inputs]
	sync := stages.sync()
	sync.Want = func(ctx context.Context, j *run.Job, source resolve.Image) (run.Goal, error) {
		inputs.Get(j.Task, func() *Inputs { return inputsOf(cfg, source) })
		return stages.want(ctx, j, source)
	}
	r.Sync(ctx, tasks, sync)
	for _, reporter := range r.reporters {
		reporter.image.Inputs, _ = inputs.Peek(reporter.task)
	}
	r.mentionStale(r.Entries())
	r.mentionNeedless()
	report, err := r.report(ctx, "plan")
	report.Refresh = how.Refresh
	return report, err
}

func (s stages) sync() run.Sync {
	sync := run.Sync{
		Resolve: s.resolve, Want: s.want, FromUpstream: true,
		Verifiers: s.signatures.Verifiers, Thorough: s.how.Recheck,
	}
	if s.reviewed != nil {
		sync.Resolve, sync.Want, sync.Admit = s.resolveAsPlanned, s.wantAsPlanned, s.admitAsPlanned
	}
	return sync
}

func (s stages) resolve(ctx context.Context, j *run.Job) (resolve.Image, error) {
	return s.resolver.Image(ctx, j.Target, j.FirstTags(), j.LookUp)
}

// want is what the lock says if nothing has changed, and otherwise what the source becomes.
func (s stages) want(ctx context.Context, j *run.Job, source resolve.Image) (goal run.Goal, err error) {
	following := source
	following.Tags, _ = plan.Following(source, s.how.Locked)
	current, sum, err := s.isCurrent(ctx, j.Task, following)
	if current {
		goal = s.asLocked(source)
		goal.Current = true
		return goal, nil
	}
	if err == nil {
		goal, err = s.fromSource(ctx, j, source, following, sum)
		sum = goal.Failure
	}
	isGone := func(f finding.Finding) bool { return f.Code == finding.MissingContent }
	if err == nil || !s.how.Locked || !errors.Is(err, store.ErrNotFound) && !slices.ContainsFunc(sum.Findings, isGone) {
		goal.Failure = sum
		return goal, err
	}
	own := s.asLocked(source)
	own.Release = goal.Release
	own.Failure = sum
	own.IfNoCopy = func(string, error) error { return err }
	own.Success.Summary.RunNotes = append(own.Success.Summary.RunNotes,
		"Upstream no longer has all of the lock's digest, so the mirror's own copy is used.")
	return own, nil
}

func (s stages) asLocked(source resolve.Image) run.Goal {
	following, rolledBack := plan.Following(source, s.how.Locked)
	entry := slices.Concat(following, rolledBack)[0].Locked
	goal := newGoal(s.resolver.Config, source, s.resolver.Config.Signing, plan.AsLocked(source))
	goal.Success = run.Published(source.Image, stage.FromLock(entry))
	goal.Success.Summary.RunNotes = heldNotes(goal.Names)
	return goal
}

// fromSource takes the image through inspect, diagnose and repair. following has only the tags that follow it.
func (s stages) fromSource(
	ctx context.Context, j *run.Job, source, following resolve.Image, sum stage.Summary,
) (goal run.Goal, err error) {
	var release func()
	if s.builder != nil {
		// What is built or patched for this image leaves the temporary folder once it is on the mirrors.
		s.builder, release = s.builder.ForImage()
		s.repairs.TempDir = s.builder.Dir
	}
	content, sum, err := s.prepare(ctx, j, following, sum)
	if err == nil && s.resolver.Config.Signing != nil {
		content.Repair, err = plan.RepairPredicate(source, sum, s.repairs.Paths, s.version)
	}
	if err != nil {
		return run.Goal{Failure: sum, Release: release}, err
	}
	success := run.Published(source.Image, sum)
	fresh := success.Summary.ToLock(source.Entry)
	fresh.Digest = content.Root.Digest
	fresh.Original = content.Original != nil
	goal, err = advance(ctx, s.resolver.Config, s.signatures, source, fresh, s.how.Locked)
	success.Summary = stage.Join(success.Summary, goal.Success.Summary)
	goal.Content, goal.Success, goal.Failure, goal.Release = content, success, sum, release
	return goal, err
}
