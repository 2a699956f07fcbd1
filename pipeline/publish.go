package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// PublishOptions change how Publish works, and so what Plan foresees.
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
}

// Publish brings the mirror up to date. Each tag moves last, once every platform,
// blob and signature is there. A report may come with an error: it then says
// what was done before the run was stopped, or before the lock could not be written.
func Publish(ctx context.Context, cfg *config.Config, options Options, how PublishOptions) (*Report, error) {
	r, err := begin(ctx, cfg, options, how.Recheck)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := run.RequireSigningKey(cfg); err != nil {
		return nil, err
	}
	var signers []attach.Signer
	stages, tasks, err := r.newStages(ctx, how, func() (_ []attach.Verifier, err error) {
		signers, err = r.LoadSigners(ctx)
		return run.AsVerifiers(signers), err
	})
	if err != nil {
		return nil, err
	}
	p := publisher{stages: stages, signing: cfg.Signing, builder: r.Builder()}
	if p.destinations, err = r.Destinations(ctx, signers); err != nil {
		return nil, err
	}
	p.restorer = r.restorer(p.destinations, stages.signatures)
	r.schedule(ctx, tasks, p.restorer, p.resolve, p.deliver)
	r.mentionStale(r.Entries())
	report, err := r.report(ctx, "publish")
	if how.Locked {
		return report, err
	}
	var attempts []resolve.Attempt
	for _, t := range tasks {
		attempts = append(attempts, resolve.Attempt{Target: t.Target, Failed: t.Failed()})
	}
	entries := stages.resolver.WithUnpublished(r.Entries(), attempts, len(options.Only) > 0)
	if saveErr := r.SaveLock(entries); saveErr != nil {
		err = errors.Join(err, fmt.Errorf("%w; a publish with --locked does not write it", saveErr))
	}
	return report, err
}

type publisher struct {
	stages stages
	// signing is nil for a mirror that is not signed.
	signing *config.Signing
	builder *build.Service
	// destinations has the first mirror, and then its replicas.
	destinations []*apply.Destination
	restorer     restorer
}

func (p publisher) resolve(ctx context.Context, t *run.Task) (resolve.Image, error) {
	return p.stages.resolver.Image(ctx, t.Target, p.stages.resolver.Tags(t.Target, p.destinations[0].Mirror()))
}

// deliver puts all of an image on the first mirror by digest. It gives nil if the task has ended.
func (p publisher) deliver(ctx context.Context, t *run.Task, source resolve.Image) *delivered {
	source, rest := p.stages.setApart(ctx, source, p.restorer)
	current, sum, err := p.stages.isCurrent(ctx, t, source)
	if current {
		return &delivered{task: t, success: asLocked(source, rest), rest: rest}
	}
	var deliveries []*apply.Delivery
	for _, to := range p.destinations {
		deliveries = append(deliveries, to.Begin(t))
	}
	// What is built or patched for this image leaves the temporary folder once it is on the mirror.
	builder, removeResults := p.builder.ForImage()
	defer removeResults()
	p.builder = builder
	p.stages.repairs.TempDir = builder.Dir
	var planned plan.Plan
	if err == nil {
		planned, sum, err = p.plan(ctx, t, source, sum, earlySinks(deliveries, source.Tags, rest.replicas))
	}
	if err == nil {
		err = deliveries[0].Copy(ctx, planned)
	}
	var toReplicas apply.Outcome
	for _, delivery := range deliveries[1:] {
		toReplicas = toReplicas.Plus(delivery.Written())
	}
	if err != nil {
		o := run.Outcome{Summary: sum, Written: toReplicas.Plus(deliveries[0].Written())}
		o, err = p.stages.orFromMirror(ctx, t, source, rest, p.restorer, o, err)
		t.End(ctx, o, err)
		return nil
	}
	success := run.Published(source.Image, sum, toReplicas)
	return &delivered{
		task: t, delivery: deliveries[0], tags: planned.Tags, rest: rest,
		summary: sum, success: success, entry: success.Summary.ToLock(source.Entry),
	}
}

// earlySinks upload each blob to every mirror as it is downloaded. deliveries has the first mirror's first.
func earlySinks(deliveries []*apply.Delivery, tags []resolve.Tag, replicas []replica) sinks {
	tagsOf := [][]resolve.Tag{tags}
	for _, replica := range replicas {
		tagsOf = append(tagsOf, replica.like(filter.Where(tags, resolve.Tag.Movable)))
	}
	return func(leaf *image.Node, policy diagnose.Policy) (blob.Sink, blob.Sink) {
		var layerSinks, configSinks []blob.Sink
		for i, delivery := range deliveries {
			layers, configs := plan.EarlyUploads(leaf, policy, tagsOf[i])
			layerSinks = append(layerSinks, delivery.Sink(layers))
			configSinks = append(configSinks, delivery.Sink(configs))
		}
		return blob.Tee(layerSinks), blob.Tee(configSinks)
	}
}

// plan prepares an image, and plans its way onto the first mirror. It adds to the summary so far.
func (p publisher) plan(
	ctx context.Context, t *run.Task, source resolve.Image, sum stage.Summary, early sinks,
) (plan.Plan, stage.Summary, error) {
	assembled, sum, err := p.stages.prepare(ctx, t, source, sum, early, p.builder)
	if err != nil {
		return plan.Plan{}, sum, err
	}
	request := plan.Request{Image: source, Root: assembled.tree.Root, Carried: assembled.carried, Signing: p.signing}
	if p.signing != nil {
		if request.Repair, err = plan.RepairPredicate(source, sum, p.stages.repairs.Paths); err != nil {
			return plan.Plan{}, sum, err
		}
	}
	planned, err := planWithHeldTags(ctx, request)
	return planned, sum, err
}
