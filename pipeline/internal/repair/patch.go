package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/gitaddress"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// planPatch gives the patch for one platform, and the hash of its inputs. from is the image to patch.
func (r Repairer) planPatch(platform platforms.Platform, from digest.Digest) (*config.Patch, digest.Digest, error) {
	settings := r.policy().Patch.For(diagnose.VersionTag(r.Image.Target), platform)
	for _, file := range settings.Files {
		if file.Go == nil {
			continue
		}
		if err := gitaddress.Check(file.Go.Source, r.Settings.Network.PlainHTTPHosts()); err != nil {
			return nil, "", err
		}
	}
	inputs, err := patch.Inputs(settings, r.Settings.Paths, platform, from, r.policy().EnvFor(platform, nil))
	return settings, inputs, err
}

// patchesMatchLock reports whether the platforms that the lock says were patched would be patched the same now.
func (r Repairer) patchesMatchLock() (same bool, notes []string) {
	for _, p := range r.Image.Tags[0].Locked.Platforms {
		platform, err := platforms.Parse(p.Platform)
		if p.Patch == nil || err != nil || r.policy().Patch == nil {
			continue
		}
		if r.Settings.Refresh {
			return false, nil
		}
		// A file that cannot be read is reported when the patch is made.
		if _, inputs, _ := r.planPatch(platform, p.Patch.From); inputs != p.Patch.Inputs {
			return false, []string{"A file of the patch has changed since the lock was written."}
		}
	}
	return true, nil
}

// preparePatch takes the lock's patched image from the mirror, or else patches as far as it can without a builder.
func (r Repairer) preparePatch(ctx context.Context, p Platform) (_ Platform, err error) {
	defer func() { err = patchError(p.Platform, err) }()
	settings, inputs, err := r.planPatch(p.Platform, p.Original.Digest)
	if err != nil {
		return p, err
	}
	switch locked := p.Locked.Patch; {
	case locked != nil && locked.Inputs == inputs && !r.Settings.Refresh:
		if p, err = r.reusePatched(ctx, p); err != nil || p.Result != nil {
			return p, err
		}
	case r.Settings.Locked:
		p.Optional = p.Optional && locked == nil
		return p, fault.Refuse("the patch has changed since the lock was written: publish once without --locked")
	}
	patcher := patch.Patcher{
		Settings: settings, Inputs: inputs, Platform: p.Platform, Paths: r.Settings.Paths,
		Earlier: p.Locked.Patch, Refresh: r.Settings.Refresh,
		Fetcher: r.Settings.Fetcher, Progress: r.Progress, Downloads: r.Settings.Network.Downloads(),
		Load: func(ctx context.Context, reference string, pin digest.Digest) (*image.Node, error) {
			return build.LoadBase(ctx, r.Settings.Network, r.Settings.Paths, reference, pin)
		},
	}
	if p.Source == nil {
		patcher.Sibling = p.Original.Platform().String()
	}
	temporary, err := r.Settings.TempDir()
	if err == nil {
		patcher.Dir, err = os.MkdirTemp(temporary, "patch-")
	}
	if err != nil {
		return p, err
	}
	draft, err := patcher.Draft(ctx, p.Original)
	if err != nil {
		return p, err
	}
	if !draft.NeedsBuilder() {
		return r.finishPatch(ctx, p, draft)
	}
	p.draft, p.Patch = draft, draft.Record()
	return p, nil
}

// buildPatch builds the Go programs that preparePatch left.
func (r Repairer) buildPatch(ctx context.Context, builder *build.Service, p Platform) (_ Platform, err error) {
	defer func() { err = patchError(p.Platform, err) }()
	draft := p.draft
	p.draft = nil
	err = draft.Build(ctx, func(ctx context.Context, b *recipes.Build) (*image.Node, map[string]digest.Digest, error) {
		built, err := builder.Build(ctx, b, r.Settings.Paths, r.Progress)
		return built.Image, built.Bases, err
	})
	if err != nil {
		return p, err
	}
	return r.finishPatch(ctx, p, draft)
}

func (r Repairer) finishPatch(ctx context.Context, p Platform, draft *patch.Draft) (Platform, error) {
	patched, err := draft.Finish()
	if err == nil {
		patched, err = assemble.Config(patched, assemble.Change{Env: r.policy().EnvFor(p.Platform, nil)})
	}
	if err == nil {
		// The old index entry would be judged as stale.
		patched.Entry = ocispec.Descriptor{}
		patched, err = assemble.Format(patched, p.Docker)
	}
	if err != nil {
		return p, err
	}
	p.Patch = draft.Record()
	patched, err = r.relabelPatched(ctx, p, patched)
	if err != nil {
		return p, err
	}
	findings, err := r.judgePatched(ctx, p, patched)
	if err != nil {
		return p, err
	}
	if fault.IfAny(findings) == nil {
		return p.acceptPatched(patched, findings), nil
	}
	return p, remainingFaults(filter.Where(findings, finding.Finding.Counts))
}

// acceptPatched keeps the rest of the platform's index entry, as a relabel does.
func (p Platform) acceptPatched(patched *image.Node, findings []finding.Finding) Platform {
	if p.Source != nil {
		patched = new(*patched)
		patched.Entry = p.Source.Entry
	}
	return p.accept(patched, findings)
}

// relabelPatched repairs what needs no patch, such as a layer's media type or a variable that the recipe wants.
func (r Repairer) relabelPatched(ctx context.Context, p Platform, patched *image.Node) (*image.Node, error) {
	inspector := r.inspector(p)
	inspector.Policy.Strategy = config.Relabel
	facts, err := inspector.Leaf(ctx, patched.WithPlatform(p.Platform))
	if err != nil {
		return nil, err
	}
	source := diagnose.Source{Children: []diagnose.Child{facts.Child}, IsIndex: true}
	verdict := diagnose.Decide(source, inspector.Policy).Verdicts[0]
	if verdict.Action != diagnose.Relabel || !verdict.Platform.Is(p.Platform) {
		return patched, nil
	}
	return relabel(plan.Repair{Verdict: verdict, Source: patched, Docker: p.Docker})
}

// judgePatched is stricter with an image that was made from a sibling: nobody has ever run that with foreign files.
func (r Repairer) judgePatched(ctx context.Context, p Platform, patched *image.Node) ([]finding.Finding, error) {
	findings, err := r.judge(ctx, p, patched)
	for i, f := range findings {
		if p.Source == nil && f.Code == finding.ForeignFile && f.Accepted == "" {
			findings[i].Severity = finding.Error
		}
	}
	return findings, err
}

// reusePatched makes the lock's image the platform's result, if the mirror has it whole and it is still right.
func (r Repairer) reusePatched(ctx context.Context, p Platform) (Platform, error) {
	if p.Locked.Digest.Validate() != nil {
		return p, nil
	}
	for _, group := range resolve.ByRepository(r.Image.Tags) {
		n, err := image.Load(ctx, group[0].Reader, p.Locked.Digest.String())
		if fault.IsUnusable(err) || errors.Is(err, store.ErrCorrupt) ||
			err != nil && store.Absent(ctx, group[0].Reader, p.Locked.Digest.String(), err) {
			continue
		}
		if err == nil {
			err = n.ReadConfig(ctx)
		}
		if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
			continue
		}
		if err == nil {
			n, err = assemble.Format(n, p.Docker)
		}
		if err != nil {
			return p, err
		}
		findings, err := r.judgePatched(ctx, p, n)
		if err != nil {
			return p, err
		}
		if fault.IfAny(findings) == nil {
			p.Patch = p.Locked.Patch
			return p.acceptPatched(n, findings), nil
		}
	}
	return p, nil
}

// remainingFaults are the errors that a patched image still has.
type remainingFaults []finding.Finding

func (f remainingFaults) Error() string { return "in the patched image, " + f[0].Message }

func (remainingFaults) Unwrap() error { return fault.ErrFaulty }

func patchError(platform platforms.Platform, err error) error {
	switch {
	case err == nil || errors.Is(err, fault.ErrFaulty):
		return err
	case errors.Is(err, recipes.ErrUnsupported):
		return fault.Refuse("patching %s: %w", platform, err)
	}
	return fault.While(fmt.Sprint("patching ", platform), err)
}

// afterPatch turns to the recipe, if there is one, where a patch did not make the platform right.
func (r Repairer) afterPatch(ctx context.Context, p Platform, err error) (Platform, error) {
	remaining, leftFaults := errors.AsType[remainingFaults](err)
	mayRebuild := r.Image.Image.Recipe != nil && (!r.Settings.Locked || p.Locked.Patch == nil)
	if mayRebuild && (leftFaults || fault.IsRefusal(err)) {
		p.Notes = append(p.Notes, fmt.Sprintf("The patch did not repair %s, so the recipe is used.", p.Platform))
		p.RunNotes = append(p.RunNotes, fmt.Sprintf("Why the patch was not used: %v.", err))
		p.Action, p.Patch = diagnose.Rebuild, nil
		return r.prepareRebuild(ctx, p)
	}
	if err != nil {
		// Whoever has a patch needs the reason why it failed, and not the lines of another.
		p.Findings = slices.Clone(p.Findings)
		for i := range p.Findings {
			if f := &p.Findings[i]; f.Patch != "" {
				f.Next, f.Patch = "", ""
			}
		}
	}
	for _, f := range remaining {
		f.Message = "in the patched image, " + f.Message
		f.Next = "Extend the patch so that it covers this too, or give the image a `recipe`."
		p.Findings = append(p.Findings, f)
	}
	return p, err
}
