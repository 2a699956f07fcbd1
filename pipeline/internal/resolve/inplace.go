package resolve

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// OriginalSuffix ends the tag that keeps what a repair in place was made from. That is the repair of a source
// which is one of its own names.
const OriginalSuffix = "-original"

var originalTag = regexp.MustCompile(OriginalSuffix + `(-[0-9a-f]{12})?$`)

// original gives what the tag holds, unless that is an earlier repair: then it
// gives what that repair was made from.
func original(ctx context.Context, target config.Target, p Part, tag Tag) (digest.Digest, error) {
	if from := p.digestIn(tag.Locked); from != "" && tag.Locked.Digest == tag.Current {
		return from, nil
	}
	kept, err := store.Lookup(ctx, tag.Reader, p.Ref.Tag+OriginalSuffix)
	if err != nil || kept == "" || tag.Current == "" || kept == tag.Current {
		return cmp.Or(tag.Current, kept), err
	}
	switch repaired, err := isRepairOf(ctx, diagnose.PolicyOf(target), p, tag.Current, kept); {
	case err != nil:
		return "", err
	case repaired:
		return kept, nil
	}
	return tag.Current, nil
}

func isRepairOf(ctx context.Context, policy diagnose.Policy, p Part, current, kept digest.Digest) (bool, error) {
	isBroken := func(err error) bool { return fault.IsUnusable(err) || errors.Is(err, store.ErrNotFound) }
	images, err := loadConfigs(ctx, p.From, current)
	if isBroken(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	originals, err := loadConfigs(ctx, p.From, kept)
	if isBroken(err) {
		// An original with missing content cannot be compared, so only our own marks tell.
		isOurs := func(n *image.Node) bool { return n.IsRebuilt() || assemble.PatchedFrom(n) != "" }
		return slices.ContainsFunc(images, isOurs), nil
	}
	if err != nil {
		return false, err
	}
	derived := filter.Where(images, func(n *image.Node) bool { return derivesFrom(n, originals, policy) })
	// An index made of platform-tags has its other platforms from other tags.
	return len(derived) == len(images) || len(derived) > 0 && !p.isWhole(), nil
}

func loadConfigs(ctx context.Context, from store.Reader, d digest.Digest) ([]*image.Node, error) {
	root, err := image.LoadAll(ctx, from, d.String())
	if err != nil {
		return nil, err
	}
	images := image.Images(root)
	return images, sched.Each(images, func(_ int, n *image.Node) error { return n.ReadConfig(ctx) })
}

func derivesFrom(n *image.Node, originals []*image.Node, policy diagnose.Policy) bool {
	variables := policy.EnvFor(n.Platform(), nil)
	patchedFrom := assemble.PatchedFrom(n)
	return n.IsRebuilt() || slices.ContainsFunc(originals, func(original *image.Node) bool {
		bothImages := n.Kind == image.Image && original.Kind == image.Image
		return n.Digest == original.Digest || patchedFrom == original.Digest ||
			bothImages && assemble.SameButForRelabel(n, original, variables)
	})
}
