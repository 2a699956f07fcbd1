package compare

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// files reads the layers above those that both images have at the bottom. It reads on into those, from the top, only
// while they may decide what one image has at a path.
func (c Comparer) files(ctx context.Context, olds, news []layer, found *listing) error {
	base := sharedBase(olds, news)
	if base == len(olds) && base == len(news) {
		return nil
	}
	// What both have is read once. The new image is the likelier to be whole.
	olds = slices.Clone(olds)
	for i, l := range olds {
		if at := slices.IndexFunc(news, l.sameContent); at >= 0 {
			olds[i] = news[at]
		}
	}
	for more := 0; ; more = max(2*more, 1) {
		from := max(base-more, 0)
		scanned, err := sched.Map([][]layer{olds[from:], news[from:]},
			func(layers []layer) ([]*scan.Layer, error) { return c.scan(ctx, layers) })
		if err != nil {
			return err
		}
		decided, err := c.merge(ctx, scanned[0], scanned[1], from == 0, found.add)
		if decided || err != nil {
			found.Notes = filter.Distinct(append(notesOn(olds[from:], scanned[0]), notesOn(news[from:], scanned[1])...))
			return err
		}
	}
}

// scan gives an empty layer for one that cannot be read, such as an encrypted one.
func (c Comparer) scan(ctx context.Context, layers []layer) ([]*scan.Layer, error) {
	scanned := make([]*scan.Layer, len(layers))
	return scanned, sched.EachUpTo(image.AtOnce, layers, func(i int, l layer) (err error) {
		if !image.IsFileSystem(l.Descriptor) {
			scanned[i] = &scan.Layer{}
			return nil
		}
		source := blob.Source{Descriptor: l.Descriptor, From: l.from, Progress: c.Progress.Downloaded}
		if scanned[i], err = c.Fetcher.Scan(ctx, source, nil); err != nil {
			return fmt.Errorf("the layer %s: %w", l.Digest, err)
		}
		return nil
	})
}

// merge holds both file systems at once, so it asks the budget for both.
func (c Comparer) merge(
	ctx context.Context, olds, news []*scan.Layer, whole bool, differ scan.Differ,
) (decided bool, err error) {
	stopped := c.Fetcher.Memory().Merging(ctx, scan.MergedBytes(olds)+scan.MergedBytes(news), func() {
		if whole {
			decided, err = true, scan.Compare(olds, news, differ)
		} else {
			decided, err = scan.CompareTops(olds, news, differ)
		}
	})
	return decided, cmp.Or(stopped, err)
}

func notesOn(layers []layer, scanned []*scan.Layer) (notes []string) {
	for i, l := range layers {
		unpacked := cmp.Or(scanned[i].DiffID, l.Digest)
		switch {
		case !image.IsFileSystem(l.Descriptor):
			notes = append(notes, fmt.Sprintf("The files of the layer %s are not compared, because it is %s.",
				l.Digest, l.MediaType))
		case l.diffID != "" && l.diffID != unpacked:
			notes = append(notes, fmt.Sprintf("The layer %s does not have the diff ID that its config states, "+
				"so runtimes refuse it, and the files may differ in more than this shows.", l.Digest))
		}
	}
	return notes
}
