package sign

import (
	"cmp"
	"context"
	"slices"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// addReferrers pushes our bundles before upstream's, which would hide our .sig until then.
func (s *subjectWork) addReferrers(ctx context.Context, nearEnd func()) error {
	upstream := s.carried("")
	if s.Arrival != nil && !s.Formats.Bundle && len(upstream) == 0 {
		nearEnd() // most likely it only looks for bundles, beside the tree's last round trip
	}
	added, err := s.addBundles(ctx, slices.ContainsFunc(upstream, attach.IsBundle))
	if err != nil || len(added)+len(upstream) == 0 {
		return err
	}
	if err := s.mayAttach(); err != nil {
		return err
	}
	err = sched.Each(upstream, func(_ int, n *image.Node) error {
		return s.Uploader.Tree(ctx, n, []store.Writer{s.To})
	})
	if err != nil {
		return err
	}
	for _, n := range upstream {
		added = append(added, n.Entry)
	}
	if api, err := s.Finder.HasReferrersAPI(ctx, s.To, s.Subject.Digest); api || err != nil {
		return err
	}
	return s.rewrite(ctx, tagWrite{}, func(current *image.Node) (*store.Manifest, error) {
		entries := attach.EntriesOf(current)
		missing := filter.Without(added, func(entry ocispec.Descriptor) bool {
			return slices.ContainsFunc(entries, func(e ocispec.Descriptor) bool { return e.Digest == entry.Digest })
		})
		if len(missing) == 0 {
			return nil, nil
		}
		// A registry refuses an index that names a deleted manifest.
		alive, err := attach.LoadEntries(ctx, s.To, entries)
		for _, n := range alive {
			missing = append(missing, n.Entry)
		}
		index := attach.ReferrersIndex(missing)
		return &index, err
	})
}

func (s *subjectWork) currentBundles(ctx context.Context) ([]*image.Node, error) {
	if s.Arrival == nil {
		return s.Finder.Bundles(ctx, s.To, s.Subject.Digest)
	}
	// Some registries refuse to say what is missing, which only a manifest that they do serve can show.
	if err := s.Arrival.WaitNearEnd(); err != nil {
		return nil, err
	}
	return s.Finder.BundlesOfArriving(ctx, s.To, s.Subject.Digest)
}

// addBundles signs in the bundle format if that is asked for, or if any bundle is or will be on the digest.
func (s *subjectWork) addBundles(ctx context.Context, arriving bool) ([]ocispec.Descriptor, error) {
	if len(s.Signers) == 0 {
		return nil, nil
	}
	current, err := s.currentBundles(ctx)
	if err != nil || !s.Formats.Bundle && !arriving && len(current) == 0 {
		return nil, err
	}
	if len(current) > 0 {
		empty := ocispec.DescriptorEmptyJSON
		if err := s.Uploader.Blob(ctx, nil, empty, empty.Data, []store.Writer{s.To}); err != nil {
			return nil, err
		}
	}
	signing := attach.SignStatement(s.Subject.Digest)
	required := s.statements(attach.BundleType, append(s.repairs(), signing))
	missing, err := findMissing(ctx, required, attach.BundleLayers(current), false)
	if err != nil {
		return nil, err
	}
	made, err := signAll(ctx, missing)
	if err != nil {
		return nil, err
	}
	// The bundle that signs comes after the repair's, so that it stands for that too.
	signs := func(layer ocispec.Descriptor) bool {
		return layer.Annotations[attach.PredicateKey] == signing.PredicateType
	}
	var repairs, signatures []ocispec.Descriptor
	pushRepairs := sync.OnceValue(func() (err error) {
		repairs, err = s.pushBundles(ctx, filter.Without(made, signs), s.mayAttach)
		return err
	})
	afterRepairs := func() error { return cmp.Or(pushRepairs(), s.mayAttach()) }
	err = sched.All(pushRepairs, func() (err error) {
		signatures, err = s.pushBundles(ctx, filter.Where(made, signs), afterRepairs)
		return err
	})
	return slices.Concat(repairs, signatures), err
}

// pushBundles uploads each layer at once, and waits for ready before it attaches one.
func (s *subjectWork) pushBundles(
	ctx context.Context, layers []ocispec.Descriptor, ready func() error,
) ([]ocispec.Descriptor, error) {
	entries := make([]ocispec.Descriptor, len(layers))
	return entries, sched.Each(layers, func(i int, layer ocispec.Descriptor) error {
		annotations := map[string]string{
			"dev.sigstore.bundle.content": "dsse-envelope",
			attach.BundlePredicateKey:     layer.Annotations[attach.PredicateKey],
		}
		layer.Annotations = nil
		m, err := s.upload(ctx, ocispec.Manifest{
			ArtifactType: attach.BundleType, Config: ocispec.DescriptorEmptyJSON, Layers: []ocispec.Descriptor{layer},
			Subject: &s.Subject, Annotations: annotations,
		})
		if err != nil {
			return err
		}
		if err := ready(); err != nil {
			return err
		}
		entries[i] = m.Descriptor()
		entries[i].ArtifactType, entries[i].Annotations = attach.BundleType, annotations
		return s.Uploader.Manifest(ctx, s.To, m.Digest.String(), *m)
	})
}
