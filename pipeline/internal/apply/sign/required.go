package sign

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// signedLayer is one layer that a .sig or .att manifest must have.
type signedLayer struct {
	isIn func(ctx context.Context, layers []ocispec.Descriptor) (bool, error)
	make func(ctx context.Context) (ocispec.Descriptor, error)
	// forAnother is made ahead for another image of the batch, which saves that one a write.
	forAnother bool
}

func (s *subjectWork) signatures() (required []signedLayer) {
	if !s.Formats.Sig {
		return nil
	}
	// The batch's order stays, so that at the limit the first images are signed whole.
	for _, identity := range s.wanted.Identities {
		for _, signer := range s.Signers {
			required = append(required, signedLayer{
				forAnother: !slices.Contains(s.Own, identity),
				isIn: func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return attach.HoldsName(ctx, layers, signer, s.Subject.Digest, identity), nil
				},
				make: func(ctx context.Context) (ocispec.Descriptor, error) {
					return sign(ctx, signer, attach.SimpleSigningType, attach.SignedName(identity, s.Subject.Digest))
				},
			})
		}
	}
	return required
}

func (s *subjectWork) attestations() []signedLayer {
	if !s.Formats.Sig {
		return nil
	}
	return s.statements(attach.EnvelopeType, s.repairs())
}

func (s *subjectWork) repairs() (statements []attach.Statement) {
	for _, predicate := range s.wanted.Repairs {
		repair := attach.RepairStatement(s.To.Name().Repository, s.Subject.Digest, predicate)
		if !slices.ContainsFunc(statements, repair.SameSources) {
			statements = append(statements, repair)
		}
	}
	return statements
}

func (s *subjectWork) statements(mediaType string, statements []attach.Statement) (required []signedLayer) {
	for _, signer := range s.Signers {
		for _, said := range statements {
			required = append(required, signedLayer{
				isIn: func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return attach.HoldsStatement(ctx, s.To, layers, signer, s.Subject.Digest, said)
				},
				make: func(ctx context.Context) (ocispec.Descriptor, error) {
					layer, err := sign(ctx, signer, mediaType, attach.Encode(said))
					if err != nil {
						return layer, err
					}
					layer.Annotations[attach.PredicateKey] = said.PredicateType
					return layer, nil
				},
			})
		}
	}
	return required
}

func sign(ctx context.Context, signer attach.Signer, mediaType string, payload []byte) (ocispec.Descriptor, error) {
	layer, err := signer.Sign(ctx, mediaType, payload)
	if err != nil {
		return layer, fmt.Errorf("signing: %w", err)
	}
	if layer.Annotations == nil {
		layer.Annotations = map[string]string{}
	}
	return layer, nil
}

// findMissing lists the layers that are required and not among the current ones. It lists those for other images
// only if this one has something to write, or all are asked for.
func findMissing(
	ctx context.Context, required []signedLayer, current []ocispec.Descriptor, all bool,
) ([]signedLayer, error) {
	among := func(layers []signedLayer) (missing []signedLayer, err error) {
		present, err := sched.Map(layers, func(layer signedLayer) (bool, error) { return layer.isIn(ctx, current) })
		for i, layer := range layers {
			if !present[i] {
				missing = append(missing, layer)
			}
		}
		return missing, err
	}
	own := filter.Where(required, func(layer signedLayer) bool { return all || !layer.forAnother })
	missing, err := among(own)
	if err != nil || len(missing) == 0 || len(own) == len(required) {
		return missing, err
	}
	return among(required)
}

func signAll(ctx context.Context, layers []signedLayer) ([]ocispec.Descriptor, error) {
	return sched.Map(layers, func(layer signedLayer) (ocispec.Descriptor, error) { return layer.make(ctx) })
}

// withinLimit cuts what a .sig or .att manifest lacks to the room that it has. One layer too many would make cosign
// reject all the others. It refuses the image if a layer of its own is cut.
func (s *subjectWork) withinLimit(suffix string, present int, missing []signedLayer) ([]signedLayer, error) {
	room := attach.MaxLayers - present
	tag := digesttag.Of(s.Subject.Digest, suffix)
	switch {
	case room < 0:
		return nil, fault.Refuse("the tag %s of %s has %d signatures with upstream's, and cosign rejects them all "+
			"past %d: delete that tag and publish fewer tags of this digest, or set `attachments: false`",
			tag, s.To.Name(), present, attach.MaxLayers)
	case len(missing) <= room:
		return missing, nil
	case slices.ContainsFunc(missing[room:], func(layer signedLayer) bool { return !layer.forAnother }):
		return nil, fault.Refuse("%s@%s would have more than %d signatures, and cosign would then reject them all: "+
			"give some of the tags that share this digest another repository with `names`, "+
			"or set `signing.formats: [bundle]`", s.To.Name(), s.Subject.Digest, attach.MaxLayers)
	}
	return missing[:room], nil
}
