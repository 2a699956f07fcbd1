package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// configDrift compares a rebuilt platform with the image that it replaces, or else with a sibling.
func (r Repairer) configDrift(ctx context.Context, p Platform, rebuilt *image.Node) ([]finding.Finding, error) {
	original, err := r.original(ctx, p)
	if original == nil {
		return nil, err
	}
	return r.policy().ConfigDrift(p.Platform, rebuilt.Config.Process, *original), nil
}

// original is the source's config to compare with, or nil if it has none.
func (r Repairer) original(ctx context.Context, p Platform) (*diagnose.Original, error) {
	if p.Source != nil && p.Source.RawConfig != nil {
		return &diagnose.Original{Platform: p.Platform, Process: p.Source.Config.Process}, nil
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
		err := read(ctx, leaf)
		switch platform := leaf.Platform().Respelled(); {
		case errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrCorrupt), fault.IsUnusable(err):
		case err != nil:
			return nil, err
		case leaf.Kind == image.Image && platform.OS == p.Platform.OS:
			return &diagnose.Original{Platform: platform, Process: leaf.Config.Process}, nil
		}
	}
	return nil, nil
}
