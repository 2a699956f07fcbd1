package pipeline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// PublishOptions change how Publish works, and so what Plan foresees.
type PublishOptions struct {
	// Locked uses the lock's digests, fails if the lock does not cover the config, and does not write it.
	Locked bool
	// Refresh lets rebuilds take newer base images.
	Refresh bool
	// Recheck looks at every child, blob and signature on the mirror, and restores what is gone.
	Recheck bool
	// Run starts each mended platform, and every platform of an image that has `run`, before tagging.
	Run bool
}

// Publish brings the mirror up to date. Each tag moves last, once every platform,
// blob and signature is there. A report may come with an error: it then says
// what was done before the run was stopped, or before the lock could not be written.
func Publish(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	r, err := newRun(cfg, options, setting{PublishOptions: how, writes: true})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if cfg.Signing != nil && !r.canSign() {
		return nil, usage("%s says how to check signatures and not how to make them: set signing.key or signing.keyless", cfg.File)
	}
	jobs, err := r.prepare(ctx, r.loadSigners)
	if err != nil {
		return nil, err
	}
	r.publish(ctx, jobs)
	r.recordUnpublished()
	report, err := r.report(ctx, "publish")
	return report, errors.Join(err, r.saveLock())
}

// prepare does all that can stop a whole publish or plan.
func (r *run) prepare(ctx context.Context, loadKeys func(context.Context) error) (jobs []*job, err error) {
	if r.Locked && r.Refresh {
		return nil, usage("--locked keeps the base images in the lock, and --refresh moves them: choose one")
	}
	if r.config.Signing == nil {
		r.notes = append(r.notes, "The mirror is unsigned, because the config has no signing section.")
	}
	choose := func() (err error) {
		jobs, err = r.choose(ctx, r.Locked)
		return err
	}
	steps := []func() error{func() error { return r.loadTrust(ctx) }, func() error { return loadKeys(ctx) }, choose}
	// Whatever contacts nobody goes first.
	if r.Locked {
		steps = []func() error{choose, func() error { return r.checkLockCovers(jobs) }, steps[0], steps[1]}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// publish works on all families at once, under one limit.
func (r *run) publish(ctx context.Context, jobs []*job) {
	family, members := families(r.config), map[string][]*job{}
	for _, j := range jobs {
		members[family[j.Image]] = append(members[family[j.Image]], j)
	}
	working, finishing := together.NewSlots(r.Jobs), together.NewSlots(r.Jobs)
	together.Bounded(together.NewSlots(r.Jobs), slices.Sorted(maps.Keys(members)), func(name string) {
		if len(r.sealer.Signers) == 0 {
			together.Bounded(working, members[name], func(j *job) {
				j.do(ctx, (*job).resolve)
				j.do(ctx, (*job).deliver)
				r.complete(ctx, []*job{j}, finishing, (*job).tagAndRecord)
			})
			return
		}
		together.Bounded(working, members[name], func(j *job) { j.do(ctx, (*job).resolve) })
		var completing sync.WaitGroup
		for _, batch := range batches(members[name]) {
			delivered := together.Start(working, batch, func(j *job) { j.do(ctx, (*job).deliver) })
			completing.Go(func() {
				delivered()
				r.complete(ctx, batch, finishing, (*job).tagAndRecord)
			})
		}
		completing.Wait()
	})
}

// batches groups the jobs that are signed together, so that a digest which
// several tags share has its .sig written once. They stay small because some
// registries soon remove manifests that have no tag.
func batches(jobs []*job) (all [][]*job) {
	const size = 32
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(a.result.SourceDigest, b.result.SourceDigest) })
	for i, j := range jobs {
		if i == 0 || len(all[len(all)-1]) >= size && (j.result.SourceDigest == "" || j.result.SourceDigest != jobs[i-1].result.SourceDigest) {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], j)
	}
	return all
}

// complete signs and tags what has been delivered.
func (r *run) complete(ctx context.Context, batch []*job, slots together.Slots, tag func(*job, context.Context) error) {
	wishes := joinWishes(batch)
	together.Bounded(slots, batch, func(j *job) {
		j.do(ctx, func(j *job, ctx context.Context) error { return j.seal(ctx, wishes) })
		j.do(ctx, tag)
		j.end(nil)
	})
}

func joinWishes(batch []*job) map[spot]attach.Wish {
	joined := map[spot]attach.Wish{}
	for _, j := range where(batch, func(j *job) bool { return !j.over }) {
		for _, w := range j.outcome.wishes {
			all := joined[w.spot()]
			joined[w.spot()] = attach.Wish{
				Identities: append(all.Identities, w.Identities...), Repairs: append(all.Repairs, w.Repairs...), Carry: append(all.Carry, w.Carry...),
			}
		}
	}
	return joined
}
