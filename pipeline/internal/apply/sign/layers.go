package sign

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// addLayers brings a .sig or .att tag up to date. It leaves one that is withheld, which may have others' layers.
func (s *subjectWork) addLayers(ctx context.Context, write tagWrite, required []signedLayer) error {
	upstream := s.carried(write.suffix)
	if len(required)+len(upstream) == 0 {
		return nil
	}
	err := s.rewrite(ctx, write, func(current *image.Node) (*store.Manifest, error) {
		layers, whole, err := s.currentLayers(ctx, current)
		if err != nil {
			return nil, err
		}
		kept := len(layers)
		if layers, err = s.carryLayers(ctx, layers, upstream); err != nil {
			return nil, err
		}
		missing, err := findMissing(ctx, required, layers, !s.hasAlso(layers))
		if err != nil {
			return nil, err
		}
		if missing, err = s.withinLimit(write.suffix, len(layers), missing); err != nil {
			return nil, err
		}
		made, err := signAll(ctx, missing)
		layers = append(layers, made...)
		if write.suffix == attach.Signatures {
			s.signed = layers
		}
		if err != nil || whole && len(layers) == kept {
			return nil, err
		}
		if kept+len(made) == 0 && len(upstream) == 1 {
			return &upstream[0].Manifest, s.Uploader.Contents(ctx, upstream[0], []store.Writer{s.To})
		}
		return s.uploadSet(ctx, layers)
	})
	if errors.Is(err, store.ErrWithheld) {
		return nil
	}
	return err
}

// Unsign takes the layers that sign some identities out of a digest's .sig. It never empties one.
func Unsign(ctx context.Context, job Job, identities []string) error {
	unwanted := map[digest.Digest]bool{}
	for _, identity := range identities {
		unwanted[attach.SignedNameDigest(identity, job.Subject.Digest)] = true
	}
	s := &subjectWork{Job: job}
	return s.rewrite(ctx, tagWrite{suffix: attach.Signatures}, func(current *image.Node) (*store.Manifest, error) {
		if current == nil {
			return nil, nil
		}
		layers := filter.Where(current.Layers, func(layer ocispec.Descriptor) bool { return !unwanted[layer.Digest] })
		if len(layers) == 0 || len(layers) == len(current.Layers) {
			return nil, nil
		}
		return s.uploadSet(ctx, layers)
	})
}

// currentLayers leaves out layers whose blob is gone, since one of those fails every verifier.
func (s *subjectWork) currentLayers(
	ctx context.Context, set *image.Node,
) (layers []ocispec.Descriptor, whole bool, err error) {
	if set == nil {
		return nil, true, nil
	}
	present, err := sched.Map(append(slices.Clone(set.Layers), set.ConfigBlob),
		func(blob ocispec.Descriptor) (bool, error) {
			if has, err := s.Uploader.Has(ctx, s.To, blob); has || err != nil {
				return has, err
			}
			gone, err := store.BlobIsGone(ctx, s.To, blob)
			return !gone, err
		})
	if err != nil {
		return nil, false, err
	}
	for i, layer := range set.Layers {
		if present[i] {
			layers = append(layers, layer)
		}
	}
	return layers, !slices.Contains(present, false), nil
}

func (s *subjectWork) carryLayers(
	ctx context.Context, layers []ocispec.Descriptor, upstream []*image.Node,
) ([]ocispec.Descriptor, error) {
	for _, set := range upstream {
		fresh := filter.Without(set.Layers, func(layer ocispec.Descriptor) bool {
			return attach.HasLayer(layers, layer)
		})
		if err := sched.Each(fresh, func(_ int, layer ocispec.Descriptor) error {
			return s.Uploader.Blob(ctx, set.From, layer, nil, []store.Writer{s.To})
		}); err != nil {
			return nil, err
		}
		layers = append(layers, fresh...)
	}
	return layers, nil
}

// uploadSet wraps layers in the image that cosign expects.
func (s *subjectWork) uploadSet(ctx context.Context, layers []ocispec.Descriptor) (*store.Manifest, error) {
	config := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	raw := attach.Encode(config)
	return s.upload(ctx, ocispec.Manifest{
		Config: ocispec.Descriptor{
			MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromBytes(raw), Size: int64(len(raw)), Data: raw,
		},
		Layers: layers,
	})
}

// upload stores the blobs whose Data is filled in, and gives the manifest without it.
func (s *subjectWork) upload(ctx context.Context, m ocispec.Manifest) (*store.Manifest, error) {
	blobs := append([]ocispec.Descriptor{m.Config}, m.Layers...)
	err := sched.Each(blobs, func(i int, blob ocispec.Descriptor) error {
		data := blob.Data
		blob.Data, blobs[i].Data = nil, nil
		if data == nil || digest.FromBytes(data) != blob.Digest {
			return nil
		}
		if s.isNew {
			return s.Uploader.NewBlob(ctx, blob, data, s.To)
		}
		return s.Uploader.Blob(ctx, nil, blob, data, []store.Writer{s.To})
	})
	m.Versioned = specs.Versioned{SchemaVersion: 2}
	m.MediaType = ocispec.MediaTypeImageManifest
	m.Config, m.Layers = blobs[0], blobs[1:]
	manifest := store.NewManifest(attach.Encode(m), "")
	return &manifest, err
}
