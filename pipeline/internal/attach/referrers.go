package attach

import (
	"cmp"
	"context"
	"slices"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// addReferrers pushes our bundles before upstream's, which would hide our .sig until then.
func (s *sealing) addReferrers(ctx context.Context) error {
	upstream := s.carried("")
	added, err := s.addBundles(ctx, slices.ContainsFunc(upstream, isBundle))
	if err != nil || len(added)+len(upstream) == 0 {
		return err
	}
	if err := together.Each(upstream, func(_ int, n *image.Node) error { return s.mover.Tree(ctx, n, []store.Writer{s.to}) }); err != nil {
		return err
	}
	for _, n := range upstream {
		added = append(added, n.Entry)
	}
	if api, err := s.Finder.speaksReferrers(ctx, s.to, s.subject.Digest); api || err != nil {
		return err
	}
	return s.rewrite(ctx, tagOf(s.subject.Digest, ""), func(current *image.Node) (*store.Manifest, error) {
		entries := entriesOf(current)
		missing := slices.DeleteFunc(slices.Clone(added), func(entry ocispec.Descriptor) bool {
			return slices.ContainsFunc(entries, func(held ocispec.Descriptor) bool { return held.Digest == entry.Digest })
		})
		if len(missing) == 0 {
			return nil, nil
		}
		// A registry refuses a list that names a deleted manifest.
		alive, err := loadEntries(ctx, s.to, entries)
		for _, n := range alive {
			missing = append(missing, n.Entry)
		}
		list := referrersList(missing)
		return &list, err
	})
}

// ReferrersNode lists one digest's referrers, as a layout keeps them.
func ReferrersNode(referrers []*image.Node) *image.Node {
	slices.SortFunc(referrers, func(a, b *image.Node) int { return cmp.Compare(a.Digest, b.Digest) })
	list := &image.Node{Kind: image.List, Children: slices.CompactFunc(referrers, func(a, b *image.Node) bool { return a.Digest == b.Digest })}
	list.Manifest = referrersList(entriesOf(list))
	return list
}

// referrersList is the manifest that stands in for the referrers API.
func referrersList(entries []ocispec.Descriptor) store.Manifest {
	return store.NewManifest(encode(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: entries,
	}), "")
}

// addBundles signs in the bundle format if that is asked for, or if any bundle is or will be on the digest.
func (s *sealing) addBundles(ctx context.Context, arriving bool) ([]ocispec.Descriptor, error) {
	if len(s.signers) == 0 {
		return nil, nil
	}
	held, err := s.Finder.bundles(ctx, s.to, s.subject.Digest)
	if err != nil || !s.Formats.Bundle && !arriving && len(held) == 0 {
		return nil, err
	}
	if s.Thorough && len(held) > 0 {
		empty := ocispec.DescriptorEmptyJSON
		if err := s.mover.Blob(ctx, nil, empty, empty.Data, []store.Writer{s.to}); err != nil {
			return nil, err
		}
	}
	made, err := unmet(ctx, s.statements(bundleType, append(s.repairs(), signStatement(s.subject.Digest))), bundleLayers(held))
	if err != nil {
		return nil, err
	}
	entries := make([]ocispec.Descriptor, len(made))
	return entries, together.Each(made, func(i int, layer ocispec.Descriptor) error {
		annotations := map[string]string{"dev.sigstore.bundle.content": "dsse-envelope", bundlePredicateKey: layer.Annotations[predicateKey]}
		layer.Annotations = nil
		m, err := s.upload(ctx, ocispec.Manifest{
			ArtifactType: bundleType, Config: ocispec.DescriptorEmptyJSON, Layers: []ocispec.Descriptor{layer},
			Subject: &s.subject, Annotations: annotations,
		})
		if err != nil {
			return err
		}
		entries[i] = m.Descriptor()
		entries[i].ArtifactType, entries[i].Annotations = bundleType, annotations
		return s.mover.Manifest(ctx, s.to, m.Digest.String(), *m)
	})
}
