package sign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// maxRounds bounds the tries at a tag that other publishers keep rewriting.
const maxRounds = 8

// rewrite changes a tag that others may be changing too. Registries have no
// conditional write, so it looks again just before writing, and afterwards.
// next gives nil when the tag needs nothing more, and ready is waited for before it is written.
func (s *subjectWork) rewrite(
	ctx context.Context, suffix string, ready func() error, next func(current *image.Node) (*store.Manifest, error),
) error {
	tag := digesttag.Of(s.Subject.Digest, suffix)
	for round := range maxRounds {
		var current *image.Node
		var err error
		// The look before writing shows if a new digest has the tag after all.
		if round > 0 || !s.isNew {
			current, err = attach.Open(ctx, s.To, tag)
		}
		if err != nil {
			return err
		}
		var seen digest.Digest
		if current != nil {
			seen = current.Digest
		}
		wanted, err := next(current)
		if err != nil || wanted == nil || wanted.Digest == seen {
			return err
		}
		if err := ready(); err != nil {
			return err
		}
		if done, err := s.replace(ctx, suffix, seen, *wanted); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("the tag %s of %s does not keep what is written to it: "+
		"check for another publisher, and run again", tag, s.To.Name())
}

// replace writes a tag if it still holds what was seen. It is not done if somebody else has written it meanwhile.
func (s *subjectWork) replace(
	ctx context.Context, suffix string, seen digest.Digest, wanted store.Manifest,
) (done bool, err error) {
	tag := digesttag.Of(s.Subject.Digest, suffix)
	look := func() (digest.Digest, error) { return store.Lookup(ctx, s.To, tag) }
	var latest digest.Digest
	if suffix == attach.Signatures && s.children != nil {
		latest, err = s.children.thenLook(look)
	} else {
		latest, err = look()
	}
	if err != nil || latest != seen {
		return false, err
	}
	err = s.Uploader.Manifest(ctx, s.To, tag, wanted)
	if suffix == attach.Signatures && s.written != nil {
		s.written()
	}
	now, lookErr := look()
	if errors.Is(lookErr, store.ErrWithheld) {
		return true, err
	}
	// An immutable tag refuses the second of two publishers, whose signature may be there all the same.
	if err != nil && (now == seen || now == "") {
		return false, err
	}
	return now == wanted.Digest, lookErr
}

// addLayers brings a .sig or .att tag up to date. It leaves one that is withheld, which may have others' layers.
func (s *subjectWork) addLayers(ctx context.Context, suffix string, required []signedLayer, ready func() error) error {
	upstream := s.carried(suffix)
	if len(required)+len(upstream) == 0 {
		return nil
	}
	err := s.rewrite(ctx, suffix, ready, func(current *image.Node) (*store.Manifest, error) {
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
		if missing, err = s.withinLimit(suffix, len(layers), missing); err != nil {
			return nil, err
		}
		made, err := signAll(ctx, missing)
		layers = append(layers, made...)
		if suffix == attach.Signatures {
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
	return s.rewrite(ctx, attach.Signatures, s.mayAttach, func(current *image.Node) (*store.Manifest, error) {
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
