package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// reuse takes an earlier rebuild from the mirror if its inputs are the same. If
// they are not, it gives that build's bases, which move only when asked to.
func (m *mending) reuse(ctx context.Context) (pins map[string]digest.Digest, err error) {
	locked := m.lockedPlatform(m.Platform)
	if locked.Build != nil {
		pins = locked.Build.Bases
	}
	for _, n := range m.earlierBuilds(locked.Digest) {
		if err = n.Read(ctx); err == nil {
			err = n.ReadConfig(ctx)
		}
		if _, isFault := formatFault(err); err != nil && !isFault && !errors.Is(err, store.ErrCorrupt) && !store.Absent(ctx, n.From, n.Entry.Digest.String(), err) {
			return nil, err
		}
		var record Build
		if err != nil || json.Unmarshal([]byte(n.Config.Process.Labels[buildLabel]), &record) != nil {
			continue
		}
		if locked.Build == nil && pins == nil {
			pins = record.Bases
		}
		if record.Inputs != m.row.Build.Inputs || locked.Build != nil && locked.Digest != n.Digest && m.Locked {
			continue
		}
		if err := m.takeOver(ctx, n, n.Digest == locked.Digest); err != nil || m.now != nil {
			m.row.Build.Bases = record.Bases
			return nil, err
		}
	}
	return pins, nil
}

// earlierBuilds lists unread nodes of its own, since other platforms look at the same trees.
func (m *mending) earlierBuilds(locked digest.Digest) (candidates []*image.Node) {
	add := func(from store.Reader, d digest.Digest) {
		n := &image.Node{From: from}
		n.Entry.Digest = d
		candidates = append(candidates, n)
	}
	for _, group := range byRepository(m.names) {
		if locked.Validate() == nil {
			add(group[0].reader, locked)
		}
	}
	for _, tree := range m.mirrored {
		for _, leaf := range imagesOf(tree) {
			if leaf.Label() == nil || leaf.Label().Is(m.Platform) {
				add(leaf.From, cmp.Or(leaf.Entry.Digest, leaf.Digest))
			}
		}
	}
	return candidates
}

// takeOver sets m.now if the image is ours and still right. Anybody who can
// push can write the label, so on a signed mirror the label is not enough.
func (m *mending) takeOver(ctx context.Context, n *image.Node, ours bool) (err error) {
	for _, verifier := range m.verifiers {
		if !ours {
			if ours, err = m.finder.Signed(ctx, n.From, n.Digest, verifier, nil); err != nil {
				return err
			}
		}
	}
	if !ours && m.config.Signing != nil {
		return nil
	}
	n.Entry = ocispec.Descriptor{}
	if n, err = assemble.Family(n, m.docker); err != nil {
		return err
	}
	findings, err := m.judge(ctx, n)
	if err == nil && !slices.ContainsFunc(findings, finding.Finding.Counts) {
		m.accept(n, findings)
	}
	return err
}
