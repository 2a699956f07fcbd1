package repair

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// reuse takes an earlier rebuild from the mirror if its inputs and its source are the same. If
// they are not, it gives that build's bases.
func (r Repairer) reuse(ctx context.Context, p Platform) (_ Platform, pins map[string]digest.Digest, err error) {
	locked := p.Locked
	if locked.Build != nil {
		pins = locked.Build.Bases
	}
	for _, n := range r.earlierResults(p) {
		record, err := readRecord(ctx, n)
		if err != nil {
			return p, nil, err
		}
		if record == nil {
			continue
		}
		if locked.Build == nil && pins == nil {
			pins = record.Bases
		}
		isLocked := n.Digest == locked.Digest
		if record.Inputs != p.Record.Inputs || r.Settings.Locked && locked.Build != nil && !isLocked {
			continue
		}
		current, err := r.onCurrentSource(ctx, record.Bases)
		if err != nil {
			return p, nil, err
		}
		if !current {
			continue
		}
		if p, err = r.takeOver(ctx, p, n); err != nil {
			return p, nil, err
		}
		if p.Result != nil {
			p.Record.Bases = record.Bases
			p.Notes = append(p.Notes, r.pinnedNotes(p)...)
			return p, nil, nil
		}
	}
	return p, pins, nil
}

// readRecord gives nil for an image that is gone or damaged, or that is no rebuild.
func readRecord(ctx context.Context, n *image.Node) (*lock.Build, error) {
	if whole, err := readEarlier(ctx, n); !whole {
		return nil, err
	}
	var record lock.Build
	if json.Unmarshal([]byte(n.Config.Process.Labels[image.BuildLabel]), &record) != nil {
		return nil, nil
	}
	return &record, nil
}

// readEarlier reads an image on the mirror. One that is gone or damaged is not whole, which is no error.
func readEarlier(ctx context.Context, n *image.Node) (whole bool, err error) {
	err = read(ctx, n)
	if err == nil {
		return true, nil
	}
	isDamaged := fault.IsUnusable(err) || errors.Is(err, store.ErrCorrupt)
	if isDamaged || store.Absent(ctx, n.From, n.Entry.Digest.String(), err) {
		return false, nil
	}
	return false, err
}

// read fetches an image's manifest and its config.
func read(ctx context.Context, n *image.Node) error {
	if err := n.Read(ctx); err != nil {
		return err
	}
	return n.ReadConfig(ctx)
}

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
