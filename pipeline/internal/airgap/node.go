package airgap

import (
	"context"
	"fmt"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
)

// nodeName is the name by which a node asks for the image. A layout has no address of its own.
func (e *Export) nodeName(source config.Reference, tag resolve.Tag) string {
	if e.As.Host != "" {
		return e.As.At(tag.Name).String()
	}
	if e.UpstreamNames || tag.Ref.Host == "" {
		return plan.UpstreamName(source, tag)
	}
	return tag.Ref.String()
}

// addPlatforms packs one platform as a lone image, which every runtime loads, and several as an index.
func (e *Export) addPlatforms(ctx context.Context, p packing) (s stage.Summary, err error) {
	if artifact, err := isArtifact(ctx, p.root); artifact || err != nil {
		if artifact {
			s.RunNotes = []string{"It is an artifact, such as a Helm chart, which no node loads, so it is skipped."}
		}
		return s, err
	}
	if p.source.Tag == "" && p.source.Digest != "" {
		s.RunNotes = []string{
			"An archive names images by tag, so a node that asks for this one by digest will not find it.",
		}
	}
	var leaves []*image.Node
	for _, platform := range e.Platforms {
		leaf := image.Pick(p.root, platform)
		if leaf != nil {
			if _, err := inspect.Whole(ctx, e.Fetcher, leaf); err != nil {
				return s, err
			}
		}
		if problems := unloadable(leaf, platform, p.tag.Ref); len(problems) > 0 {
			s.Findings = append(s.Findings, problems...)
			continue
		}
		s.Platforms = append(s.Platforms, lock.Platform{Platform: platform.String(), Digest: leaf.Digest})
		leaves = filter.AppendNew(leaves, leaf)
	}
	if len(s.Findings) > 0 {
		return s, fault.ErrFaulty
	}
	root := leaves[0]
	if len(e.Platforms) > 1 {
		for i, leaf := range leaves {
			leaves[i] = leaf.WithPlatform(leaf.Platform())
		}
		if root, err = assemble.NewIndex(leaves); err != nil {
			return s, err
		}
	}
	s.Digest, s.Findings = root.Digest, e.leftOutside(root)
	e.archiveFor(p.name).Add(p.name, root, p.progress.Downloaded)
	return s, nil
}

// isArtifact reports whether a tree holds nothing that runs. An entry that names a platform is taken at its word.
func isArtifact(ctx context.Context, root *image.Node) (bool, error) {
	leaves := image.Images(root)
	for _, leaf := range leaves {
		if leaf.EntryPlatform() != nil && leaf.Entry.ArtifactType == "" {
			return false, nil
		}
		if err := leaf.Read(ctx); err != nil || leaf.Kind != image.Artifact {
			return false, err
		}
	}
	return len(leaves) > 0, nil
}

// unloadable gives a finding if a node of the platform would not load the leaf, which may be nil.
func unloadable(leaf *image.Node, platform platforms.Platform, ref config.Reference) []finding.Finding {
	found := func(code finding.Code, format string, args ...any) []finding.Finding {
		return []finding.Finding{finding.New(code, platform.String(), "", fmt.Sprintf(format, args...))}
	}
	switch {
	case leaf == nil || leaf.Kind != image.Image || !image.Serves(leaf.Platform(), platform):
		missing := found(finding.MissingPlatform, "%s has no %s", ref, platform)
		missing[0].Next = "Choose the images that these nodes need with --only, " +
			"or give this one the platform with a `patch`, a `recipe` or `platform-tags`, and publish."
		return missing
	case !image.Serves(leaf.Config.Platform, platform): // runtimes take an archive's platform from the config
		return found(finding.ConfigMismatch, "the config of %s says %s, so a node would not load it as %s",
			ref, leaf.Config.Platform, platform)
	}
	return nil
}
