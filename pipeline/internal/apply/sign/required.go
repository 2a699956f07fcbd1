package sign

import (
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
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
	if !s.settings.Formats.Sig {
		return nil
	}
	// The batch's order stays, so that at the limit the first images are signed whole.
	for _, identity := range s.wanted.Identities {
		for _, signer := range s.signers {
			required = append(required, signedLayer{
				forAnother: !slices.Contains(s.own, identity),
				isIn: func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return attach.HoldsName(ctx, layers, signer, s.subject.Digest, identity), nil
				},
				make: func(ctx context.Context) (ocispec.Descriptor, error) {
					return sign(ctx, signer, attach.SimpleSigningType, attach.SignedName(identity, s.subject.Digest))
				},
			})
		}
	}
	return required
}

func (s *subjectWork) attestations() []signedLayer {
	if !s.settings.Formats.Sig {
		return nil
	}
	return s.statements(attach.EnvelopeType, s.repairs())
}

func (s *subjectWork) repairs() (statements []attach.Statement) {
	for _, predicate := range s.wanted.Repairs {
		repair := attach.RepairStatement(s.to.Name().Repository, s.subject.Digest, predicate)
		if !slices.ContainsFunc(statements, repair.SameSources) {
			statements = append(statements, repair)
		}
	}
	return statements
}

func (s *subjectWork) statements(mediaType string, statements []attach.Statement) (required []signedLayer) {
	for _, signer := range s.signers {
		for _, said := range statements {
			required = append(required, signedLayer{
				isIn: func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return attach.HoldsStatement(ctx, s.to, layers, signer, s.subject.Digest, said)
				},
				make: func(ctx context.Context) (ocispec.Descriptor, error) {
					layer, err := sign(ctx, signer, mediaType, attach.Encode(said))
					if err == nil {
						layer.Annotations[attach.PredicateKey] = said.PredicateType
					}
					return layer, err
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
// only if this one has something to write.
func findMissing(ctx context.Context, required []signedLayer, current []ocispec.Descriptor) ([]signedLayer, error) {
	among := func(layers []signedLayer) (missing []signedLayer, err error) {
		present, err := sched.Map(layers, func(layer signedLayer) (bool, error) { return layer.isIn(ctx, current) })
		for i, layer := range layers {
			if !present[i] {
				missing = append(missing, layer)
			}
		}
		return missing, err
	}
	own := filter.Where(required, func(layer signedLayer) bool { return !layer.forAnother })
	missing, err := among(own)
	if err != nil || len(missing) == 0 || len(own) == len(required) {
		return missing, err
	}
	return among(required)
}

func signAll(ctx context.Context, layers []signedLayer) ([]ocispec.Descriptor, error) {
	return sched.Map(layers, func(layer signedLayer) (ocispec.Descriptor, error) { return layer.make(ctx) })
}
