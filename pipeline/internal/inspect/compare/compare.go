// Package compare finds what differs between two images: in their platforms, configs, layers and files.
package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// listedBytes bounds the memory of the files that one comparison lists. The rest are counted.
const listedBytes = 32 << 20

// Comparer compares two images.
type Comparer struct {
	// Fetcher must be one that identifies.
	Fetcher  *blob.Fetcher
	Progress stage.Progress
	// Platforms, if any, are the only ones compared.
	Platforms []platforms.Platform
}

// Trees gives the fields that differ between two indexes, and each platform's differences. Two things that cannot be
// compared give a fault.Refusal.
func (c Comparer) Trees(ctx context.Context, before, after *image.Node) (fields []Field, all []Platform, err error) {
	defer fault.Recover(&err, "comparing two images")
	olds, news := image.Images(before), image.Images(after)
	// An entry that is gone or unusable fails only a comparison that needs it: a repair may have left it out.
	leaves := slices.Concat(olds, news)
	failures := make([]error, len(leaves))
	err = sched.EachUpTo(image.AtOnce, leaves, func(i int, leaf *image.Node) error {
		failures[i] = leaf.ReadConfig(ctx)
		if leaf.Entry.Digest != "" && (errors.Is(failures[i], store.ErrNotFound) || fault.IsUnusable(failures[i])) {
			return nil
		}
		return failures[i]
	})
	if err := cmp.Or(before.CheckSize(), after.CheckSize(), err); err != nil {
		return nil, nil, err
	}
	pairs, err := c.wanted(pairUp(olds, news, before.Kind != image.Index && after.Kind != image.Index))
	if err != nil {
		return nil, nil, err
	}
	withFiles := max(len(filter.Where(pairs, pair.differs)), 1)
	for _, p := range pairs {
		result := p.describe()
		if p.differs() {
			err = cmp.Or(failures[slices.Index(leaves, p.old)], failures[slices.Index(leaves, p.new)])
			if err == nil {
				err = c.images(ctx, p, listedBytes/withFiles, &result)
			}
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", result.Platform, err)
		}
		all = append(all, result)
	}
	return indexFields(before, after), all, context.Cause(ctx)
}

func (c Comparer) wanted(pairs []pair) ([]pair, error) {
	if len(c.Platforms) == 0 {
		return pairs, nil
	}
	for _, platform := range c.Platforms {
		if !slices.ContainsFunc(pairs, func(p pair) bool { return p.isFor(platform) }) {
			return nil, fault.Refuse("neither image has the platform %s", platform)
		}
	}
	return filter.Where(pairs, func(p pair) bool { return slices.ContainsFunc(c.Platforms, p.isFor) }), nil
}

func (c Comparer) images(ctx context.Context, p pair, room int, result *Platform) error {
	if p.old.Kind != p.new.Kind {
		return fault.Refuse("one is an image, and the other an artifact that has no files, such as a chart")
	}
	result.Fields = imageFields(p.old, p.new)
	olds, news := layersOf(p.old), layersOf(p.new)
	result.Layers, result.SharedLayers = layerChanges(olds, news)
	if p.new.Kind != image.Image {
		return nil
	}
	c.Progress.Step("comparing " + result.Platform)
	return c.files(ctx, olds, news, &listing{Platform: result, room: room})
}
