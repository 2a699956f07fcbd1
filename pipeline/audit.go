package pipeline

import (
	"cmp"
	"context"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// AuditOptions say what Audit looks at.
type AuditOptions struct {
	// References are judged after the config's sources. One without a tag is
	// `latest` in a registry, and every image in a layout or archive.
	References []config.Reference
	// Platforms, if any, must be there, and are the only ones judged.
	Platforms []platforms.Platform
}

// Audit judges a config's sources, and any other references. cfg may be nil.
func Audit(ctx context.Context, cfg *config.Config, options Options, what AuditOptions) (*Report, error) {
	if cfg == nil {
		cfg = &config.Config{}
	}
	options.Lock = ""
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	a := auditor{
		resolver: r.Resolver(), fetcher: r.Fetcher, platforms: what.Platforms, savedConfigs: r.Pool.SavedConfigs,
	}
	if a.sources, err = r.LoadTrust(ctx); err != nil {
		return nil, err
	}
	tasks, err := r.Choose(ctx, a.resolver, false)
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		t.Names = nil // the mirror plays no part
	}
	for _, ref := range filter.Distinct(what.References) {
		tasks = append(tasks, r.tasksFor(ctx, ref)...)
	}
	r.Each(ctx, tasks, a.audit)
	return r.report(ctx, "audit")
}

// tasksFor has one task for each image that a reference stands for.
func (r *command) tasksFor(ctx context.Context, ref config.Reference) []*run.Task {
	newTask := func(ref config.Reference) *run.Task {
		return r.NewTask(config.Target{Image: &config.Image{Source: ref, Strategy: config.Auto}, Source: ref})
	}
	switch {
	case ref.Tag != "" || ref.Digest != "":
		return []*run.Task{newTask(ref)}
	case ref.Host != "":
		ref.Tag = "latest"
		return []*run.Task{newTask(ref)}
	}
	images, err := r.Pool.Images(ref)
	if err != nil {
		newTask(ref).End(ctx, run.Outcome{}, err)
	}
	return filter.Map(images, newTask)
}

type auditor struct {
	resolver  resolve.Resolver
	fetcher   *blob.Fetcher
	sources   check.Sources
	platforms []platforms.Platform
	// savedConfigs gives nil for a source that `docker save` did not write.
	savedConfigs func(config.Reference) []digest.Digest
}

func (a auditor) audit(ctx context.Context, t *run.Task) (run.Outcome, error) {
	settings := *t.Target.Image
	settings.Env = nil
	if len(a.platforms) > 0 {
		settings.Platforms = config.Platforms{Required: a.platforms}
	}
	source, err := a.resolver.Image(ctx, config.Target{Image: &settings, Source: t.Target.Source}, nil, nil)
	if err != nil {
		return run.Outcome{}, err
	}
	sum, err := checkSource(ctx, t, a.sources, source)
	sum.SourceDigest = source.Entry.SourceDigest
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	root, notes, err := source.LoadSource(ctx)
	sum.Notes = notes
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	if root == nil {
		sum.RunNotes = []string{"There is no source to judge: every platform is rebuilt."}
		return run.Outcome{Summary: sum}, nil
	}
	root, sum.RunNotes, err = inspect.OnlySaved(ctx, root, a.savedConfigs(t.Target.Source))
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	found, err := inspect.Inspector{Fetcher: a.fetcher, Progress: t, Policy: auditPolicy(source.Target)}.Tree(ctx, root)
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	sum = stage.Join(sum, auditSummary(found))
	return run.Outcome{Summary: sum}, fault.IfAny(sum.Findings)
}

// auditPolicy judges the source even if it would be rebuilt or copied.
func auditPolicy(target config.Target) diagnose.Policy {
	policy := diagnose.PolicyOf(target)
	policy.Strategy, policy.CanRebuild, policy.Patch = config.Auto, false, nil
	recipe := cmp.Or(policy.Checks.Recipe, recipes.ForRepository(target.Source.Repository))
	policy.Checks = recipes.Checks{Recipe: recipe, Tag: target.Source.Tag}
	return policy
}

func auditSummary(found inspect.Diagnosis) stage.Summary {
	s := stage.Of(found.Findings()...)
	for i, v := range found.Verdicts {
		if v.Wanted && (v.Action != diagnose.LeaveOut || len(v.Findings) > 0) {
			s.Platforms = append(s.Platforms, found.Platform(i))
		}
	}
	return s
}
