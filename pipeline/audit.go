package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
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
	r, err := newRun(cfg, options, setting{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.loadTrust(ctx); err != nil {
		return nil, err
	}
	if _, err := r.choose(ctx, false); err != nil {
		return nil, err
	}
	for i, ref := range what.References {
		if slices.Index(what.References, ref) == i {
			r.addReference(ref)
		}
	}
	r.finish(ctx, r.jobs, func(j *job, ctx context.Context) error { return j.audit(ctx, what.Platforms) })
	return r.report(ctx, "audit")
}

func (r *run) addReference(ref config.Reference) {
	add := func(ref config.Reference) *job {
		return r.newJob(config.Target{Image: &config.Image{Source: ref, Strategy: config.Auto}, Source: ref})
	}
	switch {
	case ref.Tag != "" || ref.Digest != "":
		add(ref)
	case ref.Host != "":
		ref.Tag = "latest"
		add(ref)
	default:
		images, err := r.pool.Images(ref)
		if err != nil {
			add(ref).end(err)
		}
		for _, image := range images {
			add(image)
		}
	}
}

func (j *job) audit(ctx context.Context, demanded []platforms.Platform) error {
	// The mirror plays no part, and the source is judged even if it would be rebuilt or copied.
	settings := *j.Image
	settings.Env, j.Image, j.names, j.result.Names = nil, &settings, nil, nil
	if len(demanded) > 0 {
		settings.Platforms = config.Platforms{Required: demanded}
	}
	if err := j.resolve(ctx); err != nil {
		return err
	}
	if err := j.checkSource(ctx); err != nil {
		return err
	}
	source, err := j.loadSource(ctx)
	if err != nil || source == nil {
		if err == nil {
			j.note("There is no source to judge: every platform is rebuilt.")
		}
		return err
	}
	policy := j.policy()
	policy.Strategy, policy.CanRebuild = config.Auto, false
	policy.Checks = recipes.Checks{Recipe: cmp.Or(policy.Checks.Recipe, recipes.ForRepository(j.Source.Repository)), Tag: j.Source.Tag}
	found, err := examiner{job: j, policy: policy}.examine(ctx, source)
	if err != nil {
		return err
	}
	j.show(found)
	return j.verdict()
}

// show puts an examination in the result of a command that only checks.
func (j *job) show(found examination) {
	for i, v := range found.Verdicts {
		if row := found.row(i); v.Wanted && (v.Action != diagnose.LeaveOut || len(v.Findings) > 0) {
			row.Action = ""
			j.result.Platforms = append(j.result.Platforms, row)
		}
	}
	j.result.Findings = append(j.result.Findings, found.Findings()...)
}

func (j *job) verdict() error {
	if slices.ContainsFunc(j.result.Findings, finding.Finding.Counts) {
		return errFaulty
	}
	return nil
}
