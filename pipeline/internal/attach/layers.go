package attach

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// mostRounds bounds the tries at a tag that other publishers keep rewriting.
const mostRounds = 8

// rewrite changes a tag that others may be changing too. Registries have no
// conditional write, so it looks again just before writing, and afterwards.
// next gives nil when the tag needs nothing more.
func (s *sealing) rewrite(ctx context.Context, tag string, next func(current *image.Node) (*store.Manifest, error)) error {
	var written digest.Digest
	for range mostRounds {
		current, err := open(ctx, s.to, tag)
		if err != nil {
			return err
		}
		var seen digest.Digest
		if current != nil {
			seen = current.Digest
		}
		if written != "" && seen == written {
			return nil
		}
		wanted, err := next(current)
		if err != nil || wanted == nil || wanted.Digest == seen {
			return err
		}
		held, err := store.Lookup(ctx, s.to, tag)
		if err == nil && held == seen {
			written, err = wanted.Digest, s.mover.Manifest(ctx, s.to, tag, *wanted)
		}
		if err != nil {
			// An immutable tag refuses the second of two publishers, whose signature may be there all the same.
			if now, _ := store.Lookup(ctx, s.to, tag); now == seen || now == "" {
				return err
			}
		}
	}
	return fmt.Errorf("the tag %s of %s does not keep what is written to it: check for another publisher, and run again", tag, s.to.Name())
}

// addLayers brings a .sig or .att tag up to date. ready, if set, is waited for before the tag is written.
func (s *sealing) addLayers(ctx context.Context, ending string, needs []need, ready func() error) error {
	upstream := s.carried(ending)
	if len(needs)+len(upstream) == 0 {
		return nil
	}
	return s.rewrite(ctx, tagOf(s.subject.Digest, ending), func(current *image.Node) (*store.Manifest, error) {
		layers, whole, err := s.heldLayers(ctx, current)
		if err != nil {
			return nil, err
		}
		held := len(layers)
		if layers, err = s.carryLayers(ctx, layers, upstream); err != nil {
			return nil, err
		}
		made, err := unmet(ctx, needs, layers)
		if err != nil || whole && len(layers)+len(made) == held {
			return nil, err
		}
		var set *store.Manifest
		if held+len(made) == 0 && len(upstream) == 1 {
			set, err = &upstream[0].Manifest, s.mover.Contents(ctx, upstream[0], []store.Writer{s.to})
		} else {
			set, err = s.uploadSet(ctx, append(layers, made...))
		}
		if err == nil && ready != nil {
			err = ready()
		}
		return set, err
	})
}

// heldLayers leaves out layers whose blob is gone, since one of those fails every verifier.
func (s *sealing) heldLayers(ctx context.Context, set *image.Node) (layers []ocispec.Descriptor, whole bool, err error) {
	if set == nil {
		return nil, true, nil
	}
	if !s.Thorough {
		return slices.Clone(set.Layers), true, nil
	}
	for _, layer := range set.Layers {
		if has, err := s.mover.Has(ctx, s.to, layer); err != nil {
			return nil, false, err
		} else if has {
			layers = append(layers, layer)
		}
	}
	whole, err = s.mover.Has(ctx, s.to, set.ConfigBlob)
	return layers, whole && len(layers) == len(set.Layers), err
}

func (s *sealing) carryLayers(ctx context.Context, layers []ocispec.Descriptor, upstream []*image.Node) ([]ocispec.Descriptor, error) {
	for _, set := range upstream {
		fresh := slices.DeleteFunc(slices.Clone(set.Layers), func(layer ocispec.Descriptor) bool {
			return slices.ContainsFunc(layers, func(held ocispec.Descriptor) bool {
				return held.Digest == layer.Digest && maps.Equal(held.Annotations, layer.Annotations)
			})
		})
		if err := together.Each(fresh, func(_ int, layer ocispec.Descriptor) error {
			return s.mover.Blob(ctx, set.From, layer, nil, []store.Writer{s.to})
		}); err != nil {
			return nil, err
		}
		layers = append(layers, fresh...)
	}
	return layers, nil
}

// uploadSet wraps layers in the image that cosign expects.
func (s *sealing) uploadSet(ctx context.Context, layers []ocispec.Descriptor) (*store.Manifest, error) {
	config := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	raw := encode(config)
	return s.upload(ctx, ocispec.Manifest{
		Config: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromBytes(raw), Size: int64(len(raw)), Data: raw},
		Layers: layers,
	})
}

// upload stores the blobs whose Data is filled in, and gives the manifest without it.
func (s *sealing) upload(ctx context.Context, m ocispec.Manifest) (*store.Manifest, error) {
	blobs := append([]ocispec.Descriptor{m.Config}, m.Layers...)
	err := together.Each(blobs, func(i int, blob ocispec.Descriptor) error {
		data := blob.Data
		if blob.Data, blobs[i].Data = nil, nil; data == nil || digest.FromBytes(data) != blob.Digest {
			return nil
		}
		return s.mover.Blob(ctx, nil, blob, data, []store.Writer{s.to})
	})
	m.Versioned, m.MediaType, m.Config, m.Layers = specs.Versioned{SchemaVersion: 2}, ocispec.MediaTypeImageManifest, blobs[0], blobs[1:]
	manifest := store.NewManifest(encode(m), "")
	return &manifest, err
}
