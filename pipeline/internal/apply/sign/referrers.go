package sign

import (
	"context"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// addReferrers pushes our bundles before upstream's, which would hide our .sig until then.
func (s *subjectWork) addReferrers(ctx context.Context) error {
	upstream := s.carried("")
	added, err := s.addBundles(ctx, slices.ContainsFunc(upstream, attach.IsBundle))
	if err != nil || len(added)+len(upstream) == 0 {
		return err
	}
	if err := s.ready(); err != nil {
		return err
	}
	err = sched.Each(upstream, func(_ int, n *image.Node) error {
		return s.uploader.Tree(ctx, n, []store.Writer{s.to})
	})
	if err != nil {
		return err
	}
	for _, n := range upstream {
		added = append(added, n.Entry)
	}
	if api, err := s.settings.Finder.HasReferrersAPI(ctx, s.to, s.subject.Digest); api || err != nil {
		return err
	}
	tag := digesttag.Of(s.subject.Digest, "")
	return s.rewrite(ctx, tag, func(current *image.Node) (*store.Manifest, error) {
		entries := attach.EntriesOf(current)
		missing := slices.DeleteFunc(slices.Clone(added), func(entry ocispec.Descriptor) bool {
			return slices.ContainsFunc(entries, func(e ocispec.Descriptor) bool { return e.Digest == entry.Digest })
		})
		if len(missing) == 0 {
			return nil, nil
		}
		// A registry refuses an index that names a deleted manifest.
		alive, err := attach.LoadEntries(ctx, s.to, entries)
		for _, n := range alive {
			missing = append(missing, n.Entry)
		}
		index := attach.ReferrersIndex(missing)
		return &index, err
	})
}

// addBundles signs in the bundle format if that is asked for, or if any bundle is or will be on the digest.
func (s *subjectWork) addBundles(ctx context.Context, arriving bool) ([]ocispec.Descriptor, error) {
	if len(s.signers) == 0 {
		return nil, nil
	}
	current, err := s.settings.Finder.Bundles(ctx, s.to, s.subject.Digest)
	if err != nil || !s.settings.Formats.Bundle && !arriving && len(current) == 0 {
		return nil, err
	}
	if len(current) > 0 {
		empty := ocispec.DescriptorEmptyJSON
		if err := s.uploader.Blob(ctx, nil, empty, empty.Data, []store.Writer{s.to}); err != nil {
			return nil, err
		}
	}
	required := s.statements(attach.BundleType, append(s.repairs(), attach.SignStatement(s.subject.Digest)))
	missing, err := findMissing(ctx, required, attach.BundleLayers(current))
	if err != nil {
		return nil, err
	}
	made, err := signAll(ctx, missing)
	if err != nil {
		return nil, err
	}
	entries := make([]ocispec.Descriptor, len(made))
	return entries, sched.Each(made, func(i int, layer ocispec.Descriptor) error {
		annotations := map[string]string{
			"dev.sigstore.bundle.content": "dsse-envelope",
			attach.BundlePredicateKey:     layer.Annotations[attach.PredicateKey],
		}
		layer.Annotations = nil
		m, err := s.upload(ctx, ocispec.Manifest{
			ArtifactType: attach.BundleType, Config: ocispec.DescriptorEmptyJSON, Layers: []ocispec.Descriptor{layer},
			Subject: &s.subject, Annotations: annotations,
		})
		if err == nil {
			err = s.ready()
		}
		if err != nil {
			return err
		}
		entries[i] = m.Descriptor()
		entries[i].ArtifactType, entries[i].Annotations = attach.BundleType, annotations
		return s.uploader.Manifest(ctx, s.to, m.Digest.String(), *m)
	})
}
