package attach

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
	"github.com/fixarch/fixarch/pipeline/internal/transfer"
)

// Wish is what should hang on one digest in one repository.
type Wish struct {
	Identities []string
	// Repairs are the predicates of repair attestations.
	Repairs []json.RawMessage
	Carry   []Attachment
}

// Sealer adds what is missing of a wish, and keeps what others have signed.
type Sealer struct {
	Finder  *Finder
	Signers []Signer
	Formats Formats
	// Thorough also restores blobs and manifests that are listed and gone.
	Thorough bool

	turns together.Locks[turn]
}

type turn struct {
	repository config.Reference
	subject    digest.Digest
}

// sealing is the work on one digest in one repository.
type sealing struct {
	*Sealer
	mover   transfer.Mover
	to      store.Writer
	subject ocispec.Descriptor
	signers []Signer
	wish    Wish
}

// Seal writes the .sig tag last, so that it stands for the rest.
func (s *Sealer) Seal(ctx context.Context, mover transfer.Mover, to store.Writer, subject ocispec.Descriptor, wish Wish) error {
	carried := map[digest.Digest][]Attachment{}
	for _, a := range wish.Carry {
		carried[a.Subject] = append(carried[a.Subject], a)
	}
	for nested, attachments := range carried {
		if nested != subject.Digest {
			unsigned := &sealing{s, mover, to, ocispec.Descriptor{Digest: nested}, nil, Wish{Carry: attachments}}
			if err := unsigned.run(ctx); err != nil {
				return err
			}
		}
	}
	wish.Carry = carried[subject.Digest]
	return (&sealing{s, mover, to, subject, s.Signers, wish}).run(ctx)
}

func (s *sealing) run(ctx context.Context) error {
	return s.turns.With(ctx, turn{s.to.Name(), s.subject.Digest}, func() error {
		others := func() error {
			return together.All(
				func() error { return s.addReferrers(ctx) },
				func() error { return s.copySBOM(ctx) },
				func() error { return s.addLayers(ctx, attestations, s.attestations(), nil) },
			)
		}
		done := make(chan error, 1)
		go func() { done <- others() }()
		wait := sync.OnceValue(func() error { return <-done })
		return cmp.Or(s.addLayers(ctx, signatures, s.signatures(), wait), wait())
	})
}

func (s *sealing) carried(ending string) (nodes []*image.Node) {
	for _, a := range s.wish.Carry {
		if a.Ending == ending && !slices.ContainsFunc(nodes, func(n *image.Node) bool { return n.Digest == a.Node.Digest }) {
			nodes = append(nodes, a.Node)
		}
	}
	return nodes
}

// need is one signed layer that a set must have.
type need struct {
	heldIn func(ctx context.Context, layers []ocispec.Descriptor) (bool, error)
	make   func(ctx context.Context) (ocispec.Descriptor, error)
}

func (s *sealing) signatures() (needs []need) {
	if !s.Formats.Sig {
		return nil
	}
	for _, signer := range s.signers {
		for _, identity := range slices.Compact(slices.Sorted(slices.Values(s.wish.Identities))) {
			needs = append(needs, need{
				func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return holdsName(ctx, layers, signer, s.subject.Digest, identity), nil
				},
				func(ctx context.Context) (ocispec.Descriptor, error) {
					return sign(ctx, signer, simpleSigningType, signedName(identity, s.subject.Digest))
				},
			})
		}
	}
	return needs
}

func (s *sealing) attestations() []need {
	if !s.Formats.Sig {
		return nil
	}
	return s.statements(envelopeType, s.repairs())
}

func (s *sealing) repairs() (statements []statement) {
	for _, predicate := range s.wish.Repairs {
		repair := newStatement(s.to.Name().Repository, s.subject.Digest, repairPredicate, predicate)
		if !slices.ContainsFunc(statements, func(other statement) bool { return slices.Equal(sourcesOf(other), sourcesOf(repair)) }) {
			statements = append(statements, repair)
		}
	}
	return statements
}

func (s *sealing) statements(mediaType string, statements []statement) (needs []need) {
	for _, signer := range s.signers {
		for _, said := range statements {
			needs = append(needs, need{
				func(ctx context.Context, layers []ocispec.Descriptor) (bool, error) {
					return holdsStatement(ctx, s.to, layers, signer, s.subject.Digest, said)
				},
				func(ctx context.Context) (ocispec.Descriptor, error) {
					layer, err := sign(ctx, signer, mediaType, encode(said))
					if err == nil {
						layer.Annotations[predicateKey] = said.PredicateType
					}
					return layer, err
				},
			})
		}
	}
	return needs
}

func sign(ctx context.Context, signer Signer, mediaType string, payload []byte) (ocispec.Descriptor, error) {
	layer, err := signer.Sign(ctx, mediaType, payload)
	if err != nil {
		return layer, fmt.Errorf("signing: %w", err)
	}
	if layer.Annotations == nil {
		layer.Annotations = map[string]string{}
	}
	return layer, nil
}

// unmet makes the layers that are needed and not held.
func unmet(ctx context.Context, needs []need, held []ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	made := make([]ocispec.Descriptor, len(needs))
	err := together.Each(needs, func(i int, n need) error {
		has, err := n.heldIn(ctx, held)
		if err == nil && !has {
			made[i], err = n.make(ctx)
		}
		return err
	})
	return slices.DeleteFunc(made, func(layer ocispec.Descriptor) bool { return layer.Digest == "" }), err
}

// copySBOM leaves alone an SBOM that the mirror has already.
func (s *sealing) copySBOM(ctx context.Context) error {
	for _, sbom := range s.carried(sboms) {
		tag := tagOf(s.subject.Digest, sboms)
		held, err := store.Lookup(ctx, s.to, tag)
		if err == nil && (held == "" || held == sbom.Digest && s.Thorough) {
			err = s.mover.Contents(ctx, sbom, []store.Writer{s.to})
		}
		if err == nil && held == "" {
			err = s.mover.Manifest(ctx, s.to, tag, sbom.Manifest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
