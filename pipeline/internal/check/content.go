package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Content checks all that one image's tags hold, as a node would see it.
type Content struct {
	Config     *config.Config
	Target     config.Target
	Fetcher    *blob.Fetcher
	Readers    store.Readers
	Signatures Signatures
	Progress   stage.Progress
	// Mirrors are the config's other ones.
	Mirrors []resolve.Mirror
	// Builder starts the platforms. It is nil if they are not to be started.
	Builder *build.Service
}

// Check reads each digest once in each repository. The platforms that it shows are the first digest's.
func (c Content) Check(ctx context.Context, tags []resolve.Tag) (sum stage.Summary, err error) {
	for _, same := range sameDigest(tags) {
		s, err := c.checkTree(ctx, same)
		s.RunNotes = append(s.RunNotes, plan.NewerRules(same, same[0].Current, s.Findings)...)
		if len(sum.Platforms) > 0 {
			s.Platforms = nil
		}
		s.Findings = filter.Where(s.Findings, func(f finding.Finding) bool { return !slices.Contains(sum.Findings, f) })
		sum = stage.Join(sum, s)
		if err != nil {
			return sum, err
		}
		if len(sum.Platforms) > 0 {
			c.Builder = nil
		}
	}
	return sum, nil
}

// sameDigest groups the tags that hold one digest in one repository.
func sameDigest(tags []resolve.Tag) [][]resolve.Tag {
	tags = slices.Concat(resolve.ByRepository(tags)...)
	present := filter.Where(tags, func(t resolve.Tag) bool { return t.Current != "" })
	return filter.GroupBy(present, func(t resolve.Tag) store.Place { return store.In(t.Reader, t.Current) })
}

func (c Content) checkTree(ctx context.Context, tags []resolve.Tag) (s stage.Summary, err error) {
	tag := tags[0]
	root, err := image.Load(ctx, tag.Reader, tag.Current.String())
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		message := fmt.Sprintf("the manifest %s of %s is gone or damaged", tag.Current, tag.Ref)
		return stage.Of(finding.New(finding.MissingContent, "", "", message)), nil
	}
	if err != nil {
		return s, err
	}
	root = root.WithForeignLayers(tag.HasForeignLayers(c.Config))
	expected, notes := c.expectedPlatforms(ctx, tag, root)
	s.RunNotes = notes
	policy := diagnose.PolicyOf(c.Target)
	if tag.Source != (config.Reference{}) && tag.Current == tag.Locked.Digest {
		// The tag is rolled back or may not move, so no publish would give it what images.yaml has asked for since.
		policy.Env, policy.Platforms.Required = nil, nil
		policy.Checks.Tag = cmp.Or(tag.Source.Tag, policy.Checks.Tag)
	}
	policy.Platforms = config.Platforms{Required: slices.Concat(policy.Platforms.Required, expected), Others: true}
	policy.NoneOptional, policy.Strategy, policy.CanRebuild = true, config.Relabel, false
	inspector := inspect.Inspector{Fetcher: c.Fetcher, Progress: c.Progress, Policy: policy, OfMirror: true}
	found, err := inspector.Tree(ctx, root)
	if err != nil {
		return s, err
	}
	s.Findings = c.findings(found, tag)
	started, err := c.platforms(ctx, found)
	s = stage.Join(s, started)
	if err != nil {
		return s, err
	}
	if len(c.Signatures.Verifiers) > 0 {
		c.Progress.Step("checking signatures")
	}
	unsigned, err := c.Signatures.Missing(ctx, c.Target.Source, tags, root)
	return stage.Join(s, stage.Of(unsigned...)), err
}

// platforms lists the platforms, and starts each if there is a builder.
func (c Content) platforms(ctx context.Context, found inspect.Diagnosis) (s stage.Summary, err error) {
	inspector := inspect.Inspector{Fetcher: c.Fetcher, Progress: c.Progress, Policy: diagnose.PolicyOf(c.Target)}
	for i, verdict := range found.Verdicts {
		row := found.Platform(i)
		row.Digest, row.SourceDigest = row.SourceDigest, ""
		if leaf := found.Leaf(i); c.Builder != nil && leaf != nil && leaf.Kind == image.Image {
			result, err := c.Builder.SmokeTest(ctx, build.SmokeTest{
				Inspector: inspector, Image: leaf, Platform: verdict.Platform, Command: c.Target.Image.Run,
			})
			if err != nil {
				return s, err
			}
			row.Run = result.Outcome
			s.Findings = append(s.Findings, result.Findings...)
			s.RunNotes = append(s.RunNotes, result.Notes...)
		}
		s.Platforms = append(s.Platforms, row)
	}
	return s, nil
}

// findings words a diagnosis for a mirror, where it would otherwise be about a source.
func (c Content) findings(found inspect.Diagnosis, tag resolve.Tag) (findings []finding.Finding) {
	add := func(f finding.Finding, corrupt bool) {
		switch {
		case f.Code == finding.MissingContent:
			f.Message = "in " + tag.Reader.Name().String() + ", " + f.Message
			f.Next = "Run `fixarch publish --recheck`."
			if corrupt && tag.Ref.Host != "" {
				f.Next = "A registry keeps what it thinks it has: " +
					"remove the blob from its storage, then run `fixarch publish --recheck`."
			}
		case c.Target.Image.Verbatim() && f.Counts():
			f.Accepted = "images.yaml asks for an unchanged copy"
		}
		findings = filter.AppendNew(findings, f)
	}
	for _, f := range found.General {
		add(f, false)
	}
	for i, v := range found.Verdicts {
		for _, f := range v.Findings {
			add(f, found.Corrupt[i])
		}
		if len(v.Env) > 0 && fault.IfAny(v.Findings) == nil && v.Action == diagnose.Relabel {
			names := strings.Join(slices.Sorted(maps.Keys(v.Env)), ", ")
			message := "the config lacks what `env` sets: " + names
			missing := finding.New(finding.MissingEnv, v.Platform.String(), "", message)
			missing.Next = "Run `fixarch publish`."
			add(missing, false)
		}
	}
	return findings
}

// expectedPlatforms are the ones to expect where images.yaml means "all that the source has".
func (c Content) expectedPlatforms(
	ctx context.Context, tag resolve.Tag, mirrored *image.Node,
) (expected []platforms.Platform, notes []string) {
	if tag.InLock() && tag.Locked.Digest != tag.Current {
		return tag.LockedPlatforms(), nil
	}
	if tag.InLock() || c.Config.Imported {
		return nil, nil
	}
	wanted := diagnose.PolicyOf(c.Target).Platforms
	ref := c.Target.Source
	isChosen := len(wanted.Required)+len(wanted.IfPresent) > 0 || wanted.Others
	if isChosen || ref == tag.Ref || !tag.Movable() || ref.Archive == "-" {
		return nil, nil
	}
	source, err := image.Load(ctx, c.Readers.Source(ref), store.Ref(ref))
	if err != nil {
		return nil, []string{
			fmt.Sprintf("With no lock and no source, it is not known which platforms to expect: %v.", err),
		}
	}
	// With as many entries as the source, a platform that differs has been corrected.
	if images := image.Images(source); len(images) > len(image.Images(mirrored)) {
		for _, leaf := range images {
			if platform := leaf.Platform().Respelled(); platform.Valid() {
				expected = append(expected, platform)
			}
		}
	}
	return expected, nil
}
