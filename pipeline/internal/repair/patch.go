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
	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
	"github.com/fixarch/fixarch/platforms"
)

// planPatch gives the patch for one platform, and the hash of its inputs. from is the image to patch.
func (r Repairer) planPatch(
	ctx context.Context, platform platforms.Platform, from digest.Digest,
) (*config.Patch, digest.Digest, error) {
	settings := r.policy().Patch.For(diagnose.VersionTag(r.Image.Target), platform)
	for _, file := range settings.Files {
		if file.Go == nil {
			continue
		}
		if err := git.CheckAddress(file.Go.Source, r.Settings.Network.PlainHTTPHosts()); err != nil {
			return nil, "", err
		}
	}
	inputs, err := patch.Inputs(ctx, settings, r.Settings.Paths, platform, from, r.policy().EnvFor(platform, nil))
	return settings, inputs, err
}

// patchesMatchLock reports whether the platforms that the lock says were patched would be patched the same now.
func (r Repairer) patchesMatchLock(ctx context.Context) (same bool, notes []string) {
	for _, p := range r.Image.Tags[0].Locked.Platforms {
		platform, err := platforms.Parse(p.Platform)
		if p.Patch == nil || err != nil || r.policy().Patch == nil {
			continue
		}
		if r.Settings.Refresh {
			return false, nil
		}
		// A file that cannot be read is reported when the patch is made.
		if _, inputs, _ := r.planPatch(ctx, platform, p.Patch.From); inputs != p.Patch.Inputs {
			return false, []string{"A file of the patch has changed since the lock was written."}
		}
	}
	return true, nil
}

// preparePatch takes the lock's patched image from the mirror, or else patches as far as it can without a builder.
func (r Repairer) preparePatch(ctx context.Context, p Platform) (_ Platform, err error) {
	defer func() { err = repairError("patching", p.Platform, err) }()
	settings, inputs, err := r.planPatch(ctx, p.Platform, p.Original.Digest)
	if err != nil {
		return p, err
	}
	switch locked := p.Locked.Patch; {
	case locked != nil && locked.Inputs == inputs && !r.Settings.Refresh:
		if p, err = r.reuse(ctx, p, true, func(*image.Node) (bool, error) { return true, nil }); err != nil {
			return p, err
		}
		if p.Result != nil {
			p.Patch = locked
			return p, nil
		}
	case r.Settings.Locked:
		p.Optional = p.Optional && locked == nil
		return p, fault.Refuse("the patch has changed since the lock was written: publish once without --locked")
	}
	patcher := patch.Patcher{
		Settings: settings, Inputs: inputs, Platform: p.Platform, Paths: r.Settings.Paths,
		Earlier: p.Locked.Patch, Refresh: r.Settings.Refresh,
		Fetcher: r.Settings.Fetcher, Progress: r.Progress, Network: r.Settings.Network,
	}
	if p.Source == nil {
		patcher.Sibling = p.Original.Platform().String()
	}
	temporary, err := r.Settings.TempDir()
	if err != nil {
		return p, err
	}
	if patcher.Dir, err = os.MkdirTemp(temporary, "patch-"); err != nil {
		return p, err
	}
	draft, err := patcher.Draft(ctx, p.Original)
	if err != nil {
		return p, err
	}
	if !draft.NeedsBuilder() {
		return r.finishPatch(ctx, p, draft)
	}
	p.draft = draft
	p.Patch = draft.Record()
	return p, nil
}

// buildPatch builds the Go programs that preparePatch left.
func (r Repairer) buildPatch(ctx context.Context, builder *build.Service, p Platform) (_ Platform, err error) {
	defer func() { err = repairError("patching", p.Platform, err) }()
	draft := p.draft
	p.draft = nil
	if err := draft.Build(ctx, builder); err != nil {
		return p, err
	}
	return r.finishPatch(ctx, p, draft)
}

// finishPatch makes the patched image the platform's result.
func (r Repairer) finishPatch(ctx context.Context, p Platform, draft *patch.Draft) (Platform, error) {
	defer draft.Close()
	fresh, err := r.applyDraft(ctx, p, draft, patch.Pinned)
	if err != nil || fresh.Patch.Layer == "" || fresh.Result.Digest == p.Locked.Digest {
		return fresh, err
	}
	return r.keepPublished(ctx, p, draft, fresh)
}

// applyDraft writes the patch's layer, and judges the image that has it.
func (r Repairer) applyDraft(
	ctx context.Context, p Platform, draft *patch.Draft, compress patch.Compressor,
) (Platform, error) {
	patched, err := draft.Finish(ctx, compress)
	if err != nil {
		return p, err
	}
	patched, err = assemble.Config(patched, assemble.Change{Env: r.policy().EnvFor(p.Platform, nil)})
	if err != nil {
		return p, err
	}
	patched.Entry = ocispec.Descriptor{} // the old index entry would be judged as stale
	patched, err = assemble.Format(patched, p.Docker)
	if err != nil {
		return p, err
	}
	p.Patch = draft.Record()
	patched, err = r.relabelPatched(ctx, p, patched)
	if err != nil {
		return p, err
	}
	findings, err := r.judge(ctx, p, patched)
	if err != nil {
		return p, err
	}
	if fault.IfAny(findings) != nil {
		return p, remainingFaults(filter.Where(findings, finding.Finding.Counts))
	}
	return p.accept(patched, findings), nil
}

// relabelPatched repairs what needs no patch, such as a layer's media type or a variable that the recipe wants.
func (r Repairer) relabelPatched(ctx context.Context, p Platform, patched *image.Node) (*image.Node, error) {
	inspector := r.inspector(p)
	inspector.Policy.Strategy = config.Relabel
	decision, err := decide(ctx, inspector, p, patched)
	if err != nil {
		return nil, err
	}
	verdict := decision.Verdicts[0]
	if verdict.Action != diagnose.Relabel || !verdict.Platform.Is(p.Platform) {
		return patched, nil
	}
	return relabel(plan.Repair{Verdict: verdict, Source: patched, Docker: p.Docker})
}

// remainingFaults are the errors that a patched image still has.
type remainingFaults []finding.Finding

func (f remainingFaults) Error() string { return "in the patched image, " + f[0].Message }

func (remainingFaults) Unwrap() error { return fault.ErrFaulty }

// afterPatch turns to the recipe, if there is one, where a patch did not make the platform right.
func (r Repairer) afterPatch(ctx context.Context, p Platform, err error) (Platform, error) {
	remaining, leftFaults := errors.AsType[remainingFaults](err)
	mayRebuild := r.Image.Image.Recipe != nil && (!r.Settings.Locked || p.Locked.Patch == nil)
	if mayRebuild && (leftFaults || fault.IsRefusal(err)) {
		p.Notes = append(p.Notes, fmt.Sprintf("The patch did not repair %s, so the recipe is used.", p.Platform))
		p.RunNotes = append(p.RunNotes, fmt.Sprintf("Why the patch was not used: %v.", err))
		p.Action = diagnose.Rebuild
		p.Patch = nil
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
