package pipeline

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"

	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// stages are the steps that Publish and Plan share, from a source to the tree that
// should be on the mirror. They have no writer.
type stages struct {
	how        PublishOptions
	resolver   resolve.Resolver
	fetcher    *blob.Fetcher
	sources    check.Sources
	signatures check.Signatures
	repairs    repair.Settings
	// builder is nil for a plan, which makes only the repairs that need none.
	builder *build.Service
	// reviewed is nil unless a plan is being published.
	reviewed *reviewed
	version  string
	// lockedTasks are the images of a run with --locked.
	lockedTasks []*run.Task
}

// newStages finds what can stop a whole publish or plan before a registry or a signing key is needed.
func (r *command) newStages(ctx context.Context, how PublishOptions, planned *reviewed) (s stages, err error) {
	if how.Locked && how.Refresh {
		return s, run.Usage("--locked keeps the base images in the lock, and --refresh moves them: choose one")
	}
	if r.Config.Signing == nil {
		r.Note("The mirror is unsigned, because images.yaml has no signing section.")
	}
	s = stages{how: how, resolver: r.Resolver(), fetcher: r.Fetcher, reviewed: planned, version: r.version}
	s.resolver.Locked = how.Locked
	if planned != nil {
		s.resolver.Planned = planned
	}
	if how.Locked {
		if s.lockedTasks, err = r.ChooseFromLock(ctx, s.resolver); err != nil {
			return s, err
		}
	}
	s.repairs = repair.Settings{
		Fetcher: r.Fetcher, Paths: r.Paths, OwnFiles: r.ownFiles(), Network: r.Pool, TempDir: r.Staging.Dir,
		Locked: how.Locked, Refresh: how.Refresh,
	}
	s.sources, err = r.LoadTrust(ctx)
	return s, err
}

// checking gives the stages the mirror's keys, which all but resolve need.
func (s stages) checking(signatures check.Signatures) stages {
	s.signatures = signatures
	s.repairs.Vouches = signatures.Vouch
	return s
}

// choose gives the images to work on. It lists the selectors' tags, unless the lock has given them.
func (r *command) choose(ctx context.Context, s stages) ([]*run.Task, error) {
	if s.how.Locked {
		return s.lockedTasks, nil
	}
	return r.Choose(ctx, s.resolver, false)
}

// ownFiles are what a run writes.
func (r *command) ownFiles() (paths []string) {
	for _, path := range []string{r.Options.Lock, r.Config.Mirror.Layout, r.Options.CacheDir} {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			paths = append(paths, absolute)
		}
	}
	return paths
}

// isCurrent reports whether the lock and a look at each tag show that there is nothing to do.
// Otherwise the summary tells what has changed.
func (s stages) isCurrent(ctx context.Context, t *run.Task, source resolve.Image) (bool, stage.Summary, error) {
	if len(source.Tags) == 0 { // all are rolled back
		return true, stage.Summary{}, nil
	}
	said := stage.Summary{SourceDigest: source.Entry.SourceDigest}
	entry := source.Tags[0].Locked
	var same bool
	var err error
	same, said.RunNotes = plan.MatchesLock(source)
	if same {
		same, said.RunNotes, err = repair.Repairer{Settings: s.repairs, Image: source, Progress: t}.BuildsMatchLock(ctx)
	}
	toStart := s.how.Run && (source.Image.Run != nil || entry.Digest != entry.SourceDigest)
	if err != nil || !same || s.how.Recheck || toStart {
		return false, said, err
	}
	// The root is signed after its children, so its signature stands for theirs.
	signed, err := s.signatures.Cover(ctx, source.Source, source.Tags, entry.Digest)
	return signed && err == nil, said, err
}

// prepare takes an image through inspect, diagnose and repair, and adds to the summary so far.
func (s stages) prepare(
	ctx context.Context, j *run.Job, source resolve.Image, sum stage.Summary,
) (plan.Content, stage.Summary, error) {
	d, said, err := s.diagnose(ctx, j, source)
	sum = stage.Join(sum, said)
	if err != nil {
		return plan.Content{}, sum, err
	}
	platforms, err := d.repairer.Prepare(ctx, d.repairs)
	if err == nil && s.builder != nil {
		platforms, err = d.repairer.Build(ctx, s.builder, platforms, s.how.Run)
	}
	sum = stage.Join(sum, repair.Summary(d.found, platforms))
	if err != nil {
		return plan.Content{}, sum, err
	}
	content, said, err := s.assemble(ctx, source, d, platforms)
	return content, stage.Join(sum, said), err
}

// diagnosed is a source that has been read and judged.
type diagnosed struct {
	// root is nil if there is no source, and every platform is rebuilt.
	root     *image.Node
	found    inspect.Diagnosis
	repairs  []plan.Repair
	repairer repair.Repairer
}

// diagnose reads the source, judges it, and plans its repairs.
func (s stages) diagnose(
	ctx context.Context, j *run.Job, source resolve.Image,
) (d diagnosed, said stage.Summary, err error) {
	t := j.Task
	if said, err = checkSource(ctx, t, s.sources, source); err != nil {
		return d, said, err
	}
	said.RunNotes = resolve.Assumptions(source.Tags)
	t.Step("reading manifests")
	var mirrored resolve.Mirrored
	err = sched.All(
		func() (err error) { d.root, said.Notes, err = source.LoadSource(ctx); return err },
		func() (err error) { mirrored, err = source.LoadMirrored(ctx); return err },
	)
	if err != nil {
		return d, said, err
	}
	policy := diagnose.PolicyOf(source.Target)
	policy.Served = mirrored.Served
	if j.StandsIn() { // the first mirror serves what the lock says
		for _, tag := range source.Tags {
			policy.Served = append(policy.Served, tag.LockedPlatforms()...)
		}
	}
	policy.NoneOptional = policy.NoneOptional || plan.ServesWholeSource(source)
	if d.root == nil && len(policy.Platforms.Required)+len(policy.Served) == 0 {
		return d, said, fault.Refuse(
			"the source does not exist, so it cannot say which platforms to rebuild: name them in `platforms`")
	}
	subjects := inspect.LikelySubjects(d.root, policy)
	inspector := inspect.Inspector{Fetcher: s.fetcher, Progress: t, Policy: policy}
	inspector.SkipsAttestations = !s.resolver.Config.KeepsAttestations(source.Image)
	// The survey has many requests, and lets those for the first layers go ahead.
	reading := make(chan struct{})
	begin := sync.OnceFunc(func() { close(reading) })
	inspector.UnderWay = begin
	inspector.Sinks = func(leaf *image.Node) (layers, config blob.Sink) {
		forLayers, forConfig := plan.EarlyUploads(leaf, policy, source.Tags)
		if len(s.resolver.Config.Replicas) > 0 {
			forConfig = nil // it is in memory, so only the plans need wait for it
		}
		return j.Sink(forLayers), j.Sink(forConfig)
	}
	err = sched.All(
		func() (err error) {
			defer begin()
			d.found, err = inspector.Tree(ctx, d.root)
			return err
		},
		func() error {
			// Without a survey, each attachment is asked for by name.
			if !s.resolver.CarriesAttachments() || s.how.Recheck {
				return nil
			}
			<-reading
			return inspect.SurveyAttachments(ctx, s.signatures.Finder, subjects)
		},
	)
	if d.found.Refused() {
		newer := plan.NewerRules(source.Tags, source.Entry.SourceDigest, d.found.Findings())
		said.RunNotes = append(said.RunNotes, newer...)
	}
	d.repairs = plan.Repairs(d.root, d.found.Decision, source.Tags)
	d.repairer = repair.Repairer{Settings: s.repairs, Image: source, Mirrored: mirrored.Trees, Progress: t}
	return d, said, err
}

// checkSource comes before any of the source is read.
func checkSource(ctx context.Context, t *run.Task, sources check.Sources, source resolve.Image) (stage.Summary, error) {
	if source.Image.Verify != nil {
		t.Step("checking the source's signature")
	}
	findings, err := sources.Untrusted(ctx, source)
	return stage.Of(findings...), cmp.Or(err, fault.IfAny(findings))
}

// assemble gives the tree that should be on the mirror, and upstream's attachments that go with it.
func (s stages) assemble(
	ctx context.Context, source resolve.Image, d diagnosed, platforms []repair.Platform,
) (content plan.Content, said stage.Summary, err error) {
	tree, err := repair.Assemble(d.root, platforms, s.resolver.Config.KeepsAttestations(source.Image))
	if err != nil {
		return content, said, err
	}
	said.Notes = tree.Notes
	content.Root = tree.Root
	if tree.Root == nil {
		content.Root = &image.Node{Kind: image.Index, Children: tree.Leaves}
		content.Root.Digest = plan.Unbuilt
		said.RunNotes = append(said.RunNotes,
			"The digest and the size of the rebuilt platforms are known only once they are built.")
	} else {
		said.Digest = tree.Root.Digest
	}
	for _, tag := range source.Tags {
		if s.how.Locked && said.Digest != "" && tag.Locked.Digest != said.Digest {
			return content, stage.Summary{Notes: said.Notes}, fault.Refuse("the result is %s, and the lock says %s: "+
				"publish once without --locked to accept that", said.Digest, tag.Locked.Digest)
		}
	}
	beside, err := s.besideTree(ctx, source, d.root, tree)
	content.Carried, content.Original = beside.carried, beside.original
	said.Notes = append(said.Notes, beside.notes...)
	if withURLs := s.resolver.WithURLs; withURLs != nil {
		content = content.With(func(root *image.Node) *image.Node {
			return root.WithForeignLayers(true).ReadingFrom(withURLs)
		})
	}
	return content, said, err
}
