// Package repair makes the images that a plan asks for: it relabels, patches or rebuilds
// each platform, judges the result again, and assembles the index. Prepare does all that
// needs no builder, so `fixarch plan` stops there; Build does the rest.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// Settings are the same for every image of a run.
type Settings struct {
	Fetcher *blob.Fetcher
	Paths   portable.Paths
	// Network fetches what patches name, and TempDir gives a folder that lasts as long as the run.
	Network build.Network
	TempDir func() (string, error)
	// OwnFiles are what the run writes, which would otherwise change a build context around them.
	OwnFiles []string
	// Locked holds rebuilds to what the lock says, and Refresh lets them take newer bases.
	Locked, Refresh bool
	// Vouches reports whether a repair that was found on the mirror, and is not in the lock, is ours.
	Vouches func(ctx context.Context, found *image.Node) (bool, error)
}

// Repairer repairs one image.
type Repairer struct {
	Settings Settings
	Image    resolve.Image
	// Mirrored are the trees that the image's tags hold, in which an earlier repair may be found.
	Mirrored []*image.Node
	Progress stage.Progress
}

// Platform is a repair as far as it has come. Platforms are repaired side by side, each as a value of its own.
type Platform struct {
	plan.Repair
	// Result is nil for a platform that is left out, refused, or not built yet.
	Result *image.Node
	// Record is what a rebuild is made from.
	Record *lock.Build
	// Patch is what a patch changes.
	Patch *lock.Patch
	// SmokeTest is the outcome of starting it, or "".
	SmokeTest lock.Trial
	// Notes are for the lock, and RunNotes for this run alone.
	Notes, RunNotes []string

	// pending is the build that is still to be run.
	pending *recipes.Build
	// draft is a patch whose Go programs are still to be built.
	draft *patch.Draft
}

func (p Platform) awaitsBuilder() bool { return p.pending != nil || p.draft != nil }

// Prepare relabels, patches, and takes from the mirror what was built before. The platforms come even with an error.
func (r Repairer) Prepare(ctx context.Context, repairs []plan.Repair) ([]Platform, error) {
	refused := slices.ContainsFunc(repairs, func(repair plan.Repair) bool { return repair.Action == diagnose.Refuse })
	return sched.Map(repairs, func(repair plan.Repair) (p Platform, err error) {
		p = Platform{Repair: advise(repair, r.Image.Image)}
		if refused {
			return p, fault.ErrFaulty
		}
		switch p.Action {
		case diagnose.Keep:
			p.Result = p.Source
		case diagnose.Relabel:
			p.Result, err = relabel(repair)
		case diagnose.Patch:
			p, err = r.preparePatch(ctx, p)
			p, err = r.afterPatch(ctx, p, err)
		case diagnose.Rebuild:
			p, err = r.prepareRebuild(ctx, p)
		}
		return settle(p, err)
	})
}

// settle refuses a platform that could not be made right, or leaves it out if it is optional.
func settle(p Platform, err error) (Platform, error) {
	faulty := errors.Is(err, fault.ErrFaulty)
	if !faulty && !fault.IsRefusal(err) {
		return p, err
	}
	p.Action = diagnose.Refuse
	p.Result, p.Patch = nil, nil
	p.pending, p.draft = nil, nil
	if !p.Optional {
		return p, err
	}
	if !faulty {
		p.Notes = append(p.Notes, fmt.Sprintf("%s is left out: %v.", p.Platform, err))
	}
	p.LeaveOut()
	return p, nil
}

// repairError says which repair an error ended. What a recipe cannot build is a refusal.
func repairError(doing string, platform platforms.Platform, err error) error {
	switch {
	case err == nil || errors.Is(err, fault.ErrFaulty):
		return err
	case errors.Is(err, recipes.ErrUnsupported):
		return fault.Refuse("%s %s: %w", doing, platform, err)
	}
	return fault.While(fmt.Sprint(doing, " ", platform), err)
}

func relabel(r plan.Repair) (*image.Node, error) {
	n, err := assemble.Config(r.Source, assemble.Change{Platform: r.NewConfig, Env: r.Env})
	if err != nil {
		return nil, err
	}
	if n, err = assemble.Compressions(n, r.Compressions); err != nil {
		return nil, err
	}
	if r.OneFormat {
		if n, err = assemble.Format(n, r.Docker); err != nil {
			return nil, err
		}
	}
	if r.NewEntry != nil {
		n = n.WithPlatform(*r.NewEntry)
	}
	return n, nil
}

func (r Repairer) policy() diagnose.Policy { return diagnose.PolicyOf(r.Image.Target) }

// inspector holds an image of ours to being right for one platform, as it is.
func (r Repairer) inspector(p Platform) inspect.Inspector {
	policy := r.policy()
	policy.Platforms = config.Platforms{Required: []platforms.Platform{p.Platform}}
	policy.Strategy = config.Keep
	return inspect.Inspector{Fetcher: r.Settings.Fetcher, Progress: r.Progress, Policy: policy, OfMirror: true}
}

// judge holds a repaired image to the same rules as any other: BuildKit labels whatever it is given.
func (r Repairer) judge(ctx context.Context, p Platform, repaired *image.Node) ([]finding.Finding, error) {
	decision, err := decide(ctx, r.inspector(p), p, repaired)
	if err != nil {
		return nil, err
	}
	findings := decision.Findings()
	// Nobody has ever run an image that was patched from a sibling, with the foreign files that it still has.
	fromSibling := p.Action == diagnose.Patch && p.Source == nil
	for i, f := range findings {
		if f.Code == finding.ForeignFile && f.Accepted == "" && (fromSibling || p.wasPatchedFor(f.Path)) {
			findings[i].Severity = finding.Error
		}
	}
	return findings, nil
}

// wasPatchedFor reports whether the patch has replaced a file because that was foreign.
func (p Platform) wasPatchedFor(name string) bool {
	isFault := func(f finding.Finding) bool { return f.Code == finding.MixedBinaries && f.Path == name && f.Counts() }
	return p.Patch != nil && slices.ContainsFunc(p.Findings, isFault) &&
		slices.ContainsFunc(p.Patch.Files, func(f lock.PatchFile) bool { return f.Path == name })
}

// decide diagnoses an image for a platform as the only entry of an index, beside that platform's siblings.
func decide(ctx context.Context, inspector inspect.Inspector, p Platform, n *image.Node) (diagnose.Decision, error) {
	facts, err := inspector.Leaf(ctx, n.WithPlatform(p.Platform))
	if err != nil {
		return diagnose.Decision{}, err
	}
	source := diagnose.Source{Children: []diagnose.Child{facts.Child}, IsIndex: true, Siblings: p.Siblings}
	return diagnose.Decide(source, inspector.Policy), nil
}

// accept makes an image the platform's result, and swaps the warnings about the source's image for its own.
func (p Platform) accept(repaired *image.Node, findings []finding.Finding) Platform {
	if p.Action == diagnose.Patch && p.Source != nil { // a patch keeps the rest of the index entry, as a relabel does
		repaired = new(*repaired)
		repaired.Entry = p.Source.Entry
	}
	p.Result = repaired.WithPlatform(p.Platform)
	p.Findings = append(filter.Where(p.Findings, finding.Finding.Counts), findings...)
	return p
}

// advise fits the next step of the source's errors to a publish, which must not advise what it is doing already, or
// what the image's settings forbid.
func advise(repair plan.Repair, settings *config.Image) plan.Repair {
	var next string
	switch {
	case repair.Action == diagnose.Relabel, repair.Action == diagnose.Patch, repair.Action == diagnose.Rebuild:
		// If the repair fails, its own finding or error says what to do.
	case repair.Action == diagnose.Keep && settings.Strategy == config.Copy:
		next = "`strategy: copy` publishes the image unchanged. Remove that to have it repaired."
	case repair.Action == diagnose.Keep && settings.Verbatim():
		next = "A source that is only a digest is published unchanged. " +
			"Add its tag, as in IMAGE:TAG@DIGEST, to have it repaired."
	case repair.Action == diagnose.Refuse && settings.Strategy == config.Keep:
		next = "`strategy: keep` forbids any repair. Remove that, or accept the finding with `allow`."
	default:
		return repair
	}
	repair.Findings = slices.Clone(repair.Findings)
	for i, f := range repair.Findings {
		if f.Counts() {
			repair.Findings[i].Next = next
		}
	}
	return repair
}

// Build runs the builds that Prepare left. With smokeTest it also starts each platform that
// was repaired, and all of an image that has `run`. The platforms come even with an error.
func (r Repairer) Build(
	ctx context.Context, builder *build.Service, prepared []Platform, smokeTest bool,
) ([]Platform, error) {
	complete := func(p Platform) (_ Platform, err error) {
		if p.draft != nil {
			p, err = r.buildPatch(ctx, builder, p)
			if p, err = r.afterPatch(ctx, p, err); err != nil {
				return p, err
			}
		}
		if p.pending != nil {
			p, err = r.rebuild(ctx, builder, p)
		}
		if err != nil || !smokeTest {
			return p, err
		}
		return r.smokeTest(ctx, builder, p)
	}
	built, err := sched.Map(prepared, func(p Platform) (Platform, error) {
		p, err := complete(p)
		// Only a smoke test shows that a program is another version, which a rebuild may yet repair.
		if !errors.Is(err, errWrongVersion) || p.Action == diagnose.Rebuild || r.Image.Image.Strategy != config.Auto {
			return settle(p, err)
		}
		p.Action = diagnose.Rebuild
		p.Result = nil
		p.SmokeTest = ""
		if p, err = r.prepareRebuild(ctx, p); err != nil {
			return settle(p, err)
		}
		return settle(complete(p))
	})
	if err != nil || !slices.ContainsFunc(prepared, Platform.awaitsBuilder) {
		return built, err
	}
	return r.holdToEachOther(ctx, built)
}

var errWrongVersion = fmt.Errorf("%w: wrong version", fault.ErrFaulty)

func (r Repairer) smokeTest(ctx context.Context, builder *build.Service, p Platform) (Platform, error) {
	settings := r.Image.Image
	if p.Result == nil || p.Result.Kind != image.Image || p.Action == diagnose.Keep && settings.Run == nil {
		return p, nil
	}
	inspector := inspect.Inspector{Fetcher: r.Settings.Fetcher, Progress: r.Progress, Policy: r.policy()}
	result, err := builder.SmokeTest(ctx, build.SmokeTest{
		Inspector: inspector, Image: p.Result, Platform: p.Platform, Command: settings.Run,
	})
	if p.Action == diagnose.Rebuild {
		result.Findings = adviseOnRebuilt(settings.Recipe, result.Findings)
	}
	p.SmokeTest = result.Outcome
	p.RunNotes = append(p.RunNotes, result.Notes...)
	p.Findings = append(p.Findings, result.Findings...)
	switch {
	case err != nil || fault.IfAny(result.Findings) == nil:
		return p, err
	case result.Findings[0].Code != finding.WrongVersion:
		return p, fault.ErrFaulty
	case settings.Verbatim():
		return p, nil
	}
	return p, errWrongVersion
}
