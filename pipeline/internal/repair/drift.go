package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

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
