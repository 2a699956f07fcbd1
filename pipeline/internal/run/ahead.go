package run

import (
	"context"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// MayReadAhead reports whether the registries may be read while the signing keys open. The keyring must promise to
// leave the terminal alone, which a credential helper or a notice may need. A folder mirror is not read before it is
// locked, and not locked before the keys work.
func (r *Run) MayReadAhead() bool {
	keyring, promises := r.Options.Keyring.(interface{ Unattended() bool })
	if !CanSign(r.Config.Signing) || !promises || !keyring.Unattended() {
		return false
	}
	return !slices.ContainsFunc(r.Config.Mirrors(), func(mirror config.Mirror) bool { return mirror.Layout != "" })
}

// ResolveAhead starts to resolve the first images of a Sync that will write, and to read the manifests of new ones. It
// returns at once. That Sync takes over the results. If none follows, ctx must be ended.
func (r *Run) ResolveAhead(
	ctx context.Context, tasks []*Task, resolveImage func(context.Context, *Job) (resolve.Image, error),
) {
	resolveAndRead := func(ctx context.Context, j *Job) (resolve.Image, error) {
		source, err := resolveImage(ctx, j)
		if err != nil {
			return source, err
		}
		return source.ReadAhead(ctx), nil
	}
	s := &syncing{Sync: Sync{Resolve: resolveAndRead}, run: r}
	for _, address := range r.Config.Mirrors() {
		mirror := resolve.Mirror{Address: address, Open: r.Pool.ReaderToPush}
		s.lanes = append(s.lanes, &lane{Mirror: &observe.Mirror{Mirror: mirror}})
	}
	jobs := slices.Concat(r.groups(s.jobs(tasks))...)
	// Opening an archive may unpack it, or use up standard input.
	jobs = slices.DeleteFunc(jobs, func(j *Job) bool { return j.Target.Source.Host == "" })
	jobs = jobs[:min(len(jobs), int(r.jobs))]
	for _, j := range jobs {
		j.ahead = j
	}
	hostOf := func(j *Job) string { return j.Target.Source.Host }
	go sched.Jobs(r.Jobs, jobs, hostOf, func(_ int, j *Job) { j.resolve(ctx) })
}
