package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// Plan reports what Publish would do. It writes nothing, and needs neither a builder nor a private key.
func Plan(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	r, err := begin(ctx, cfg, options, how.Recheck)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	stages, tasks, err := r.newStages(ctx, how, func() ([]attach.Verifier, error) {
		return r.LoadVerifiersIfAny(ctx, "The plan leaves signatures out"), nil
	})
	if err != nil {
		return nil, err
	}
	p := planner{stages: stages, restorer: r.restorer(nil, stages.signatures)}
	for _, m := range r.ReadOnlyMirrors() {
		seer := foreseer{estimator: &inspect.Estimator{Fetcher: r.Fetcher}, signatures: stages.signatures}
		p.foreseers = append(p.foreseers, seer)
		p.restorer.mirrors = append(p.restorer.mirrors, mirror{m, seer.foreseeWhole})
	}
	r.Each(ctx, tasks, p.plan)
	r.mentionStale(nil)
	return r.report(ctx, "plan")
}

type planner struct {
	stages   stages
	restorer restorer
	// foreseers has one for each of the restorer's mirrors.
	foreseers []foreseer
}

func (p planner) plan(ctx context.Context, t *run.Task) (run.Outcome, error) {
	resolver := p.stages.resolver
	source, err := resolver.Image(ctx, t.Target, resolver.Tags(t.Target, p.restorer.mirrors[0].Mirror))
	if err != nil {
		return run.Outcome{}, err
	}
	source, rest := p.stages.setApart(ctx, source, p.restorer)
	current, sum, err := p.stages.isCurrent(ctx, t, source)
	if current {
		return p.restorer.conclude(ctx, t, asLocked(source, rest), rest)
	}
	var result assembled
	if err == nil {
		result, sum, err = p.stages.prepare(ctx, t, source, sum, noSinks, nil)
	}
	if err != nil {
		return p.stages.orFromMirror(ctx, t, source, rest, p.restorer, run.Outcome{Summary: sum}, err)
	}

	tree := result.tree
	planned := plan.Publish(plan.Request{Image: source, Root: tree.Root})
	foreseen, err := p.foreseers[0].foresee(ctx, t, planned, tree.Leaves)
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	served := plan.In(planned.Tags, plan.Created, plan.Moved, plan.Unchanged)
	for i, replica := range rest.replicas {
		planned := plan.Publish(plan.Request{Image: resolve.Image{Tags: replica.like(served)}, Root: tree.Root})
		more, err := p.foreseers[i+1].foresee(ctx, t, planned, tree.Leaves)
		foreseen = foreseen.Plus(more)
		rest.replicas[i].err = cmp.Or(replica.err, err)
	}
	return p.restorer.conclude(ctx, t, run.Published(source.Image, sum, foreseen), rest)
}

// foreseer looks at one mirror to tell what applying a plan would write.
type foreseer struct {
	estimator  *inspect.Estimator
	signatures check.Signatures
}

func (f foreseer) foreseeWhole(ctx context.Context, t *run.Task, p plan.Plan, _ *apply.Batch) (apply.Outcome, error) {
	return f.foresee(ctx, t, p, p.Root.Leaves())
}

// foresee takes the leaves that are known, since a plan that has something to build has no tree.
func (f foreseer) foresee(
	ctx context.Context, t *run.Task, planned plan.Plan, leaves []*image.Node,
) (o apply.Outcome, err error) {
	o.Tags = planned.Tags
	o.Content = slices.ContainsFunc(planned.Tags, plan.Tag.Moves)
	if planned.Root == nil {
		o.Notes = []string{"The digest and the size of the rebuilt platforms are known only once they are built."}
	}
	if len(planned.Copy) > 0 {
		tags := plan.In(planned.Tags, plan.Created, plan.Moved, plan.Unchanged, plan.Held)
		uploads, err := f.estimator.Uploads(ctx, leaves, tags)
		if err != nil {
			return o, err
		}
		for _, blob := range uploads {
			o.Content = true
			o.Bytes += blob.Size
		}
	}
	if unchanged := plan.In(planned.Tags, plan.Unchanged); len(unchanged) > 0 {
		whole, err := f.estimator.AllHold(ctx, planned.Root, unchanged)
		if err != nil {
			return o, err
		}
		if !whole {
			o.Content = true
			o.Notes = append(o.Notes, "Manifests or blobs that the mirror has lost would be restored.")
		}
		f.signatures.Thorough = true
		signed, err := f.signatures.CoverTree(ctx, t.Target.Source, unchanged, planned.Root)
		if err != nil {
			return o, err
		}
		if !signed {
			o.Changed = true
			o.Notes = append(o.Notes, "Signatures that are missing would be added.")
		}
	}
	o.Changed = o.Changed || o.Content
	return o, nil
}
