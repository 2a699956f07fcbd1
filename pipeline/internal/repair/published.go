package repair

import (
	"context"
	"reflect"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
)

// reusePatched makes the lock's image the platform's result, if the mirror has it whole and it is still right.
func (r Repairer) reusePatched(ctx context.Context, p Platform) (Platform, error) {
	for _, n := range r.earlierResults(p) {
		if n.Entry.Digest != p.Locked.Digest {
			continue
		}
		whole, err := readEarlier(ctx, n)
		if err != nil {
			return p, err
		}
		if !whole {
			continue
		}
		if p, err = r.takeOver(ctx, p, n); err != nil {
			return p, err
		}
		if p.Result != nil {
			p.Patch = p.Locked.Patch
			break
		}
	}
	return p, nil
}

// keepPublished gives the image that was published for a patch, where the fresh one differs from it only in how
// the layer is compressed, so that no tag moves for that. It takes the mirror's copy, or else compresses the layer
// as earlier releases did.
func (r Repairer) keepPublished(ctx context.Context, p Platform, draft *patch.Draft, fresh Platform) (Platform, error) {
	var published []digest.Digest
	locked := p.Locked.Patch
	if locked != nil && locked.From == fresh.Patch.From {
		published = append(published, p.Locked.Digest)
	}
	for _, n := range r.earlierResults(p) {
		if r.Settings.Locked && n.Entry.Digest != p.Locked.Digest {
			continue
		}
		whole, err := readEarlier(ctx, n)
		if err != nil {
			return p, err
		}
		if !whole || !isRecompressed(n, fresh.Result) {
			continue
		}
		published = append(published, n.Digest)
		if p, err = r.takeOver(ctx, p, n); err != nil {
			return p, err
		}
		if p.Result != nil {
			p.Patch = fresh.Patch
			p.Patch.Layer = n.Layers[len(n.Layers)-1].Digest
			return p, nil
		}
	}
	if len(published) == 0 {
		return fresh, nil
	}
	former, err := r.applyDraft(ctx, p, draft, patch.Former)
	if err != nil || slices.Contains(published, former.Result.Digest) {
		return former, err
	}
	if r.Settings.Locked && locked.Layer != fresh.Patch.Layer && slices.Equal(locked.Files, fresh.Patch.Files) {
		p.Optional = false
		return p, fault.Refuse("the mirror lacks the lock's layer %s, and this fixarch (built with %s) cannot "+
			"compress it as the one that wrote the lock did: import the image from a mirror that has it, use a "+
			"fixarch that was built with Go 1.26, or publish once without --locked to accept a new digest",
			locked.Layer, runtime.Version())
	}
	return fresh, nil
}

// isRecompressed reports whether two images differ in their last layer's blob, and in nothing else. Their one
// config has that layer's diff ID, to which judge holds the blob.
func isRecompressed(a, b *image.Node) bool {
	last := len(b.Layers) - 1
	return slices.Equal(a.RawConfig, b.RawConfig) && reflect.DeepEqual(a.Annotations, b.Annotations) &&
		len(a.Layers) == len(b.Layers) && reflect.DeepEqual(a.Layers[:last], b.Layers[:last]) &&
		a.Layers[last].Digest != b.Layers[last].Digest
}
