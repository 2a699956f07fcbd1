package patch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func (p Patcher) swapBase(ctx context.Context, n *image.Node, blobs *blobs) (*image.Node, *lock.PatchBase, error) {
	settings := p.Settings.Base
	p.Progress.Step(fmt.Sprintf("patching %s: the base", p.Platform))
	var earlier lock.PatchBase
	if p.Earlier != nil && p.Earlier.Base != nil {
		earlier = *p.Earlier.Base
	}
	if earlier.From != settings.From {
		earlier.FromDigest = ""
	}
	if earlier.To != settings.To || p.Refresh {
		earlier.ToDigest = ""
	}
	fromRoot, from, err := p.findBase(ctx, n, earlier.FromDigest)
	if err != nil {
		return nil, nil, err
	}
	// An image that has moved to a newer build of its base must not be put back on the older one.
	toRoot := fromRoot
	if settings.To != settings.From || fromRoot.Digest == earlier.FromDigest {
		if toRoot, err = p.load(ctx, settings.To, earlier.ToDigest); err != nil {
			return nil, nil, err
		}
	}
	to, err := p.pick(ctx, toRoot, settings.To)
	if err != nil {
		return nil, nil, err
	}
	if !image.Serves(to.Platform(), p.Platform.Normal()) {
		return nil, nil, fault.Refuse("the base %s has only %s: name one for %s as `to`",
			settings.To, to.Platform(), p.Platform)
	}
	swapped, err := assemble.SwapBase(n, from, to)
	if err != nil {
		return nil, nil, fault.Refuse("the base cannot be swapped: %w", err)
	}
	for _, layer := range to.Layers {
		blobs.elsewhere[layer.Digest] = to.From
	}
	return swapped, &lock.PatchBase{
		From: settings.From, FromDigest: fromRoot.Digest, FromPlatform: from.Platform().String(),
		To: settings.To, ToDigest: toRoot.Digest,
		Removed: digestsOf(n.Layers[:len(from.Layers)]), Added: digestsOf(to.Layers),
	}, nil
}

// findBase looks for the image's base at the pinned digest, and then at what the tag holds now.
func (p Patcher) findBase(ctx context.Context, n *image.Node, pin digest.Digest) (root, base *image.Node, err error) {
	for _, at := range slices.Compact([]digest.Digest{pin, ""}) {
		root, base, err = p.baseAt(ctx, n, at)
		if at != "" && errors.Is(err, store.ErrNotFound) {
			continue
		}
		if err != nil || base != nil {
			return root, base, err
		}
	}
	return nil, nil, fault.Refuse("the image does not start with the layers of any platform of %s: "+
		"if that tag has moved on, write `base: {from: IMAGE@DIGEST, to: IMAGE}` with the digest that it had",
		p.Settings.Base.From)
}

// baseAt reads the old base at a pin, and gives that of its platforms whose layers the image starts with, or nil.
// It compares diff IDs, since the same layer may have been compressed again.
func (p Patcher) baseAt(ctx context.Context, n *image.Node, pin digest.Digest) (root, best *image.Node, err error) {
	root, err = build.LoadBase(ctx, p.Network, p.Paths, p.Settings.Base.From, pin)
	if err != nil {
		return nil, nil, err
	}
	candidates := image.Images(root)
	if err := sched.Each(candidates, func(_ int, c *image.Node) error { return c.ReadConfig(ctx) }); err != nil {
		return nil, nil, err
	}
	own := n.Config.RootFS.DiffIDs
	longest := 0
	for _, candidate := range candidates {
		ids := candidate.Config.RootFS.DiffIDs
		if len(ids) > longest && len(ids) <= len(own) && slices.Equal(ids, own[:len(ids)]) {
			best, longest = candidate, len(ids)
		}
	}
	return root, best, nil
}

func digestsOf(layers []ocispec.Descriptor) []digest.Digest {
	digests := make([]digest.Digest, len(layers))
	for i, layer := range layers {
		digests[i] = layer.Digest
	}
	return digests
}
