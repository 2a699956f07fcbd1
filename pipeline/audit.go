package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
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
	// OnMirror, if set, gives the mirror's copy of a reference, which is judged in its place. With an error it gives
	// the reference back. The config's sources are then not judged.
	OnMirror func(config.Reference) (config.Reference, error)
	// Pods are the workloads that the command line has read. Their images must be among the References.
	Pods pod.List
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
		subjects: map[*run.Task]*subject{}, mirrored: what.OnMirror != nil,
	}
	listed, err := newSubjects(cfg, what)
	if err != nil {
		return nil, err
	}
	var tasks []*run.Task
	if !a.mirrored {
		if a.sources, err = r.LoadTrust(ctx); err != nil {
			return nil, err
		}
		if tasks, err = r.Choose(ctx, a.resolver, false); err != nil {
			return nil, err
		}
	}
	for _, t := range tasks {
		t.Names = nil // the mirror plays no part
	}
	for _, s := range listed.inOrder {
		first := len(r.reporters)
		for _, t := range r.tasksFor(ctx, s.ref) {
			a.subjects[t] = s
			tasks = append(tasks, t)
		}
		if len(s.pods.Starts) > 0 && len(r.reporters) != first+1 {
			return nil, run.Usage("a container names %s, which is not one image: add its tag", s.ref)
		}
		if len(s.pods.Starts) > 0 {
			s.reporter = r.reporters[first]
		}
	}
	r.Each(ctx, tasks, a.audit)
	report, err := r.report(ctx, "audit")
	for _, s := range filter.Where(listed.inOrder, func(s *subject) bool { return s.reporter != nil }) {
		s.reporter.image.ManifestFile, s.reporter.image.ManifestLine = s.place.File, s.place.Line
	}
	report.Workloads = listed.workloads(what)
	if a.mirrored {
		report.Mirror = r.Paths.Mirror(cfg.Mirror).String()
	}
	return report, err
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
		newTask(ref).End(ctx, run.Outcome{}, resolve.ExplainMissingFile(err))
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
	// subjects lacks the config's own images.
	subjects map[*run.Task]*subject
	mirrored bool
}

func (a auditor) audit(ctx context.Context, t *run.Task) (run.Outcome, error) {
	settings := *t.Target.Image
	settings.Env = nil
	listed := cmp.Or(a.subjects[t], &subject{})
	if listed.notMirrored != nil {
		return notOnMirror(t.Title + " is not on the mirror: " + listed.notMirrored.Error())
	}
	if a.mirrored || len(listed.pods.Starts) > 0 {
		settings.Allow = listed.allow
	}
	if len(a.platforms) > 0 {
		settings.Platforms = config.Platforms{Required: a.platforms}
	}
	source, err := a.resolver.Image(ctx, config.Target{Image: &settings, Source: t.Target.Source}, nil, nil)
	if a.mirrored && errors.Is(err, store.ErrNotFound) {
		return notOnMirror(t.Title + " does not exist")
	}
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
	inspector := inspect.Inspector{
		Fetcher: a.fetcher, Progress: t, Policy: auditPolicy(source.Target), Pods: listed.pods, OfMirror: a.mirrored,
	}
	found, err := inspector.Tree(ctx, root)
	if err != nil {
		return run.Outcome{Summary: sum}, err
	}
	// A subject without containers may stand for several images, which are judged side by side.
	if len(listed.pods.Starts) > 0 {
		listed.fits = found.Fits
	}
	sum.RunNotes = append(sum.RunNotes, listed.notes...)
	if listed.onlyStarted {
		sum.RunNotes = append(sum.RunNotes, listed.leaveOutUnmet(&found)...)
	}
	sum = stage.Join(sum, auditSummary(found))
	return run.Outcome{Summary: sum}, fault.IfAny(sum.Findings)
}

func notOnMirror(message string) (run.Outcome, error) {
	f := finding.New(finding.MissingTag, "", "", message)
	f.Next = "Add it with `fixarch init --add --from-list FILE` if images.yaml lacks it, and run `fixarch publish`."
	return run.Outcome{Summary: stage.Of(f)}, fault.ErrFaulty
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
