package repair

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/repair/patch"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// reuseRebuilt takes an earlier rebuild from the mirror if its inputs and its source are the same. If
// they are not, it gives that build's bases.
func (r Repairer) reuseRebuilt(ctx context.Context, p Platform) (_ Platform, pins map[string]digest.Digest, err error) {
	locked := p.Locked.Build
	if locked != nil {
		pins = locked.Bases
	}
	var record lock.Build
	p, err = r.reuse(ctx, p, r.Settings.Locked && locked != nil, func(n *image.Node) (bool, error) {
		record = lock.Build{}
		if json.Unmarshal([]byte(n.Config.Process.Labels[image.BuildLabel]), &record) != nil {
			return false, nil
		}
		if locked == nil && pins == nil {
			pins = record.Bases
		}
		if record.Inputs != p.Record.Inputs {
			return false, nil
		}
		return r.onCurrentSource(ctx, record.Bases)
	})
	if p.Result != nil {
		p.Record.Bases = record.Bases
		p.Notes = append(p.Notes, r.pinnedNotes(p)...)
	}
	return p, pins, err
}

// reuse looks on the mirror for the platform's result: the first image that is whole, fits, is ours and is still
// right. With onlyLocked, no image but the lock's will do.
func (r Repairer) reuse(
	ctx context.Context, p Platform, onlyLocked bool, fits func(*image.Node) (bool, error),
) (Platform, error) {
	for _, n := range r.earlierResults(p) {
		if onlyLocked && n.Entry.Digest != p.Locked.Digest {
			continue
		}
		err := n.ReadConfig(ctx)
		if isDamaged(err) || err != nil && store.Absent(ctx, n.From, n.Entry.Digest.String(), err) {
			continue
		}
		if err != nil {
			return p, err
		}
		fitting, err := fits(n)
		if err != nil {
			return p, err
		}
		if !fitting {
			continue
		}
		if p, err = r.takeOver(ctx, p, n); err != nil || p.Result != nil {
			return p, err
		}
	}
	return p, nil
}

func isDamaged(err error) bool { return fault.IsUnusable(err) || errors.Is(err, store.ErrCorrupt) }

// earlierResults lists what the mirror may hold for a platform, with the lock's image first. The nodes are unread
// and its own, since other platforms look at the same trees.
func (r Repairer) earlierResults(p Platform) (candidates []*image.Node) {
	add := func(from store.Reader, d digest.Digest) {
		candidates = append(candidates, &image.Node{From: from, Entry: ocispec.Descriptor{Digest: d}})
	}
	if p.Locked.Digest.Validate() == nil {
		for _, group := range resolve.ByRepository(r.Image.Tags) {
			add(group[0].Reader, p.Locked.Digest)
		}
	}
	for _, tree := range r.Mirrored {
		for _, leaf := range image.Images(tree) {
			if leaf.EntryPlatform() == nil || leaf.EntryPlatform().Is(p.Platform) {
				add(leaf.From, leaf.KnownDigest())
			}
		}
	}
	return candidates
}

// takeOver makes the image the platform's result if it is ours and still right.
// Anybody who can push can write a label or a history, so those are not enough.
func (r Repairer) takeOver(ctx context.Context, p Platform, n *image.Node) (Platform, error) {
	if n.Digest != p.Locked.Digest {
		if ours, err := r.Settings.Vouches(ctx, n); err != nil || !ours {
			return p, err
		}
	}
	n.Entry = ocispec.Descriptor{}
	n, err := assemble.Format(n, p.Docker)
	if err != nil {
		return p, err
	}
	findings, err := r.judge(ctx, p, n)
	if err != nil {
		return p, err
	}
	if p.Action == diagnose.Rebuild {
		drift, err := r.configDrift(ctx, p, n)
		if err != nil {
			return p, err
		}
		findings = append(findings, drift...)
	}
	if fault.IfAny(findings) != nil {
		return p, nil
	}
	return p.accept(n, findings), nil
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
	p, err := r.reuse(ctx, p, r.Settings.Locked, func(n *image.Node) (bool, error) {
		if !isRecompressed(n, fresh.Result) {
			return false, nil
		}
		published = append(published, n.Digest)
		return true, nil
	})
	if err != nil {
		return p, err
	}
	if p.Result != nil {
		p.Patch = fresh.Patch
		p.Patch.Layer = p.Result.Layers[len(p.Result.Layers)-1].Digest
		return p, nil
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
