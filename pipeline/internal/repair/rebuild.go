package repair

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// planBuild works out a build and its record, without a builder. The record has no bases yet.
func (r Repairer) planBuild(ctx context.Context, platform platforms.Platform) (*recipes.Build, *lock.Build, error) {
	recipe := r.Image.Image.Recipe
	request := recipes.Request{
		Settings: recipes.Settings(*recipe), Tag: diagnose.VersionTag(r.Image.Target),
		Platform: platform, Ignore: r.Settings.OwnFiles, PlainHTTP: r.Settings.Network.PlainHTTPHosts(),
	}
	request.Settings.Base = r.Settings.Paths.Image(recipe.Base)
	request.Settings.Toolchain = r.Settings.Paths.Image(recipe.Toolchain)
	if locked := plan.LockedBuild(r.Image.Tags, platform).Build; r.Settings.Locked && locked != nil {
		request.Commit = locked.Commit
	}
	planned, err := recipes.Plan(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	record := &lock.Build{
		Recipe: cmp.Or(recipe.Name, "custom"), Inputs: planned.Inputs,
		Commit: planned.Commit, ContextHash: planned.ContextHash,
	}
	if env := r.policy().EnvFor(platform, nil); len(env) > 0 {
		record.Inputs = digest.FromString(fmt.Sprintf("%s %q", planned.Inputs, env))
	}
	return planned, record, nil
}

// BuildsMatchLock reports whether the platforms that the lock says were built or patched would be the same now.
func (r Repairer) BuildsMatchLock(ctx context.Context) (same bool, notes []string, err error) {
	for _, p := range r.Image.Tags[0].Locked.Platforms {
		platform, err := platforms.Parse(p.Platform)
		if p.Build == nil || err != nil || r.Image.Image.Recipe == nil {
			continue
		}
		_, record, err := r.planBuild(ctx, platform)
		switch {
		case err != nil || r.Settings.Refresh:
			return false, nil, err
		case record.Inputs != p.Build.Inputs:
			return false, []string{"The recipe or its context has changed since the lock was written."}, nil
		}
		current, err := r.onCurrentSource(ctx, p.Build.Bases)
		if err != nil {
			return false, nil, err
		}
		if !current {
			return false, []string{"A rebuilt platform was made from another digest of the source."}, nil
		}
	}
	same, notes = r.patchesMatchLock(ctx)
	return same, notes, nil
}

// prepareRebuild takes an earlier rebuild from the mirror, or else leaves a build pending.
func (r Repairer) prepareRebuild(ctx context.Context, p Platform) (_ Platform, err error) {
	defer func() { err = repairError("rebuilding", p.Platform, err) }()
	planned, record, err := r.planBuild(ctx, p.Platform)
	if err != nil {
		return p, err
	}
	p.Record = record
	if locked := p.Locked.Build; r.Settings.Locked && (locked == nil || locked.Inputs != record.Inputs) {
		p.Optional = p.Optional && locked == nil
		return p, fault.Refuse("its recipe or context has changed since the lock was written: " +
			"publish once without --locked")
	}
	var earlierBases map[string]digest.Digest
	if !r.Settings.Refresh {
		if p, earlierBases, err = r.reuseRebuilt(ctx, p); err != nil || p.Result != nil {
			return p, err
		}
	}
	p.pending = planned
	return p, r.pin(ctx, planned, earlierBases)
}

// rebuild runs the pending build, and judges its result.
func (r Repairer) rebuild(ctx context.Context, builder *build.Service, p Platform) (_ Platform, err error) {
	defer func() { err = repairError("rebuilding", p.Platform, err) }()
	planned := p.pending
	loadSource := func(ctx context.Context) (*image.Node, error) {
		return r.loadSource(ctx, planned.Pins[build.SourceContext])
	}
	built, bases, err := builder.Build(ctx, planned, r.Settings.Paths, r.Progress, loadSource)
	if err != nil {
		return p, err
	}
	p.pending = nil
	p.Record.Bases = r.markPinned(bases, planned.Pins)
	p.Notes = append(p.Notes, r.pinnedNotes(p)...)
	facts, err := r.inspector(p).Leaf(ctx, built)
	if err != nil {
		return p, err
	}
	if !facts.Readable {
		return p, errors.New("the builder's result is not one readable image")
	}
	var user string
	err = r.Settings.Fetcher.WithFiles(ctx, facts.Scanned, func(files *scan.FileSystem) {
		for _, name := range missingFrom(files, planned.Expected...) {
			p.Notes = append(p.Notes,
				fmt.Sprintf("The rebuilt %s lacks %s, because the recipe's base does.", p.Platform, name))
		}
		if len(missingFrom(files, "/etc/passwd", "/etc/group")) > 0 {
			user = planned.NumericUser
		}
	})
	if err != nil {
		return p, err
	}
	rebuilt, err := r.configure(p, built, facts, user)
	if err != nil {
		return p, err
	}
	findings, err := r.judge(ctx, p, rebuilt)
	if err != nil {
		return p, err
	}
	drift, err := r.configDrift(ctx, p, rebuilt)
	if err != nil {
		return p, err
	}
	drift = adviseOnRebuilt(r.Image.Image.Recipe, drift)
	if all := slices.Concat(findings, drift); fault.IfAny(all) == nil {
		return p.accept(rebuilt, all), nil
	}
	p.Findings = slices.Concat(p.Findings, drift, adviseOnRebuilt(r.Image.Image.Recipe, inRebuiltImage(findings)))
	return p, fault.ErrFaulty
}

func inRebuiltImage(findings []finding.Finding) []finding.Finding {
	return filter.Map(findings, func(f finding.Finding) finding.Finding {
		f.Message = "in the rebuilt image, " + f.Message
		f.Next = "Correct the recipe: it must give programs and a base for the target platform."
		return f
	})
}

// adviseOnRebuilt replaces the advice that is wrong for an image which a recipe has just built.
func adviseOnRebuilt(recipe *config.Recipe, findings []finding.Finding) []finding.Finding {
	return filter.Map(findings, func(f finding.Finding) finding.Finding {
		switch {
		case f.Code == finding.WrongVersion:
			f.Next = "Correct the recipe: its source or release must be the version that the tag says."
		case f.Code == finding.ConfigDrift && recipe.Name != "":
			f.Next = "The built-in recipe and its `base` decide these. " +
				"If the change is meant, accept it with `allow`. If not, rebuild from a Dockerfile of your own."
		}
		return f
	})
}

func missingFrom(files *scan.FileSystem, names ...string) []string {
	return filter.Where(names, func(name string) bool {
		_, has := files.Stat(name)
		return !has
	})
}

// configure gives the builder's image its record, its variables and its index's media-type format.
// A user of "" stays as it was built.
func (r Repairer) configure(p Platform, built *image.Node, facts inspect.Facts, user string) (*image.Node, error) {
	record, err := json.Marshal(p.Record)
	if err != nil {
		return nil, err
	}
	var program *platforms.Executable
	if facts.Evidence.Program != nil {
		program = facts.Evidence.Program.Executable
	}
	change := assemble.Change{
		Env: r.policy().EnvFor(p.Platform, program), Labels: map[string]string{image.BuildLabel: string(record)},
		User: user,
	}
	configured, err := assemble.Config(built, change)
	if err != nil {
		return nil, err
	}
	return assemble.Format(configured, p.Docker)
}

// configDrift compares a rebuilt platform with the image that it replaces, or else with a sibling.
func (r Repairer) configDrift(ctx context.Context, p Platform, rebuilt *image.Node) ([]finding.Finding, error) {
	compare := func(platform platforms.Platform, original *image.Node) []finding.Finding {
		was := diagnose.Original{Platform: platform, Process: original.Config.Process}
		return r.policy().ConfigDrift(p.Platform, rebuilt.Config.Process, was)
	}
	if p.Source != nil && p.Source.RawConfig != nil {
		return compare(p.Platform, p.Source), nil
	}
	root, _, err := r.Image.LoadSource(ctx)
	if err != nil {
		return nil, err
	}
	leaves := image.Images(root)
	if at := slices.IndexFunc(leaves, func(n *image.Node) bool { return n.Platform().Is(p.Platform) }); at > 0 {
		leaves = slices.Insert(leaves, 0, leaves[at])
	}
	for _, leaf := range leaves {
		err := leaf.ReadConfig(ctx)
		switch platform := leaf.Platform().Respelled(); {
		case errors.Is(err, store.ErrNotFound), isDamaged(err):
		case err != nil:
			return nil, err
		case leaf.Kind == image.Image && platform.OS == p.Platform.OS:
			return compare(platform, leaf), nil
		}
	}
	return nil, nil
}
