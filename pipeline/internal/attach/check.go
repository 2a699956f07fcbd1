package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// MaxLayers is the most that cosign reads from one .sig or .att manifest. With one more it rejects them all.
const MaxLayers = 1000

// Formats says which kinds of signature a mirror has.
type Formats struct{ Sig, Bundle bool }

// Requirement is what must be signed about one digest.
type Requirement struct {
	Formats
	Verifiers  []Verifier
	Identities []string
	// Thorough also looks for the signatures' blobs, and for bundles that hide a .sig.
	Thorough bool
}

// Lacks says in words what a repository is missing of a requirement.
func (f *Finder) Lacks(
	ctx context.Context, from store.Reader, subject digest.Digest, r Requirement,
) (gaps []string, err error) {
	if r.Sig {
		if gaps, err = f.lacksSig(ctx, from, subject, r); err != nil {
			return nil, err
		}
	}
	if !r.Bundle && !r.Thorough {
		return gaps, nil
	}
	bundles, err := f.bundleLayers(ctx, from, subject)
	if err != nil || !r.Bundle && len(bundles) == 0 {
		return gaps, err
	}
	for _, verifier := range r.Verifiers {
		found, err := HoldsStatement(ctx, from, bundles, verifier, subject, SignStatement(subject))
		switch {
		case err != nil:
			return nil, err
		case !found && r.Bundle:
			gaps = append(gaps, "no valid Sigstore bundle")
		case !found:
			gaps = append(gaps, "another signer's bundle, which hides its signature from current verifiers")
		}
	}
	return slices.Compact(gaps), nil
}

func (f *Finder) lacksSig(
	ctx context.Context, from store.Reader, subject digest.Digest, r Requirement,
) (gaps []string, err error) {
	set, err := f.signatureSet(ctx, from, subject)
	if err != nil {
		return nil, err
	}
	if set == nil {
		return []string{"no signature"}, nil
	}
	if len(set.Layers) > MaxLayers {
		return []string{
			fmt.Sprintf("%d signatures, and cosign rejects them all past %d", len(set.Layers), MaxLayers),
		}, nil
	}
	for _, identity := range r.Identities {
		lacks := func(v Verifier) bool { return !HoldsName(ctx, set.Layers, v, subject, identity) }
		if slices.ContainsFunc(r.Verifiers, lacks) {
			gaps = append(gaps, "no valid signature for "+identity)
		}
	}
	if !r.Thorough {
		return gaps, nil
	}
	lost, err := f.lostBlobs(ctx, from, subject, set)
	if err != nil {
		return nil, err
	}
	for _, blob := range lost {
		gaps = append(gaps, fmt.Sprintf("a signature whose blob %s is gone", blob))
	}
	return gaps, nil
}

// HoldsName reports whether one of the layers validly signs the identity. It needs
// no request: the payload is known, and the signature is in the manifest.
func HoldsName(
	ctx context.Context, layers []ocispec.Descriptor, verifier Verifier, subject digest.Digest, identity string,
) bool {
	payload := SignedName(identity, subject)
	wanted := digest.FromBytes(payload)
	return slices.ContainsFunc(layers, func(layer ocispec.Descriptor) bool {
		if layer.Digest != wanted || layer.MediaType != SimpleSigningType {
			return false
		}
		layer.Data = payload
		_, err := verifier.Verify(ctx, subject, layer)
		return err == nil
	})
}

// HoldsStatement reports whether one of the layers is a valid signature of the statement.
func HoldsStatement(
	ctx context.Context, from store.Reader, layers []ocispec.Descriptor,
	verifier Verifier, subject digest.Digest, s Statement,
) (bool, error) {
	saysSo := func(payload []byte) bool { return s.saidBy(payload, subject) }
	return anySigned(ctx, from, slices.Values(ofPredicate(layers, s.PredicateType)), verifier, subject, saysSo)
}

// ofPredicate leaves out the layers that say they have another type.
func ofPredicate(layers []ocispec.Descriptor, predicateType string) []ocispec.Descriptor {
	return filter.Where(layers, func(layer ocispec.Descriptor) bool {
		return cmp.Or(layer.Annotations[PredicateKey], predicateType) == predicateType
	})
}

func anySigned(
	ctx context.Context, from store.Reader, layers iter.Seq[ocispec.Descriptor],
	verifier Verifier, subject digest.Digest, fits func(payload []byte) bool,
) (bool, error) {
	for layer := range layers {
		layer, ok, err := withData(ctx, from, layer)
		if err != nil {
			return false, err
		}
		if !ok {
			continue
		}
		if payload, err := verifier.Verify(ctx, subject, layer); err == nil && fits(payload) {
			return true, nil
		}
	}
	return false, nil
}

// withData is not ok for a blob that is gone, damaged or too large to be a signature.
func withData(
	ctx context.Context, from store.Reader, blob ocispec.Descriptor,
) (_ ocispec.Descriptor, ok bool, err error) {
	if blob.Size > limits.ConfigBytes {
		return blob, false, nil
	}
	blob.Data, err = store.ReadBlob(ctx, from, blob)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		return blob, false, nil
	}
	return blob, err == nil, err
}

// The annotations that name a predicate's type, on an .att layer and on a bundle's manifest.
const (
	PredicateKey       = "predicateType"
	BundlePredicateKey = "dev.sigstore.bundle.predicateType"
)

// BundleLayers marks each layer with its predicate type, as .att layers are.
func BundleLayers(bundles []*image.Node) (layers []ocispec.Descriptor) {
	for _, n := range bundles {
		layer := n.Layers[0]
		layer.Annotations = map[string]string{PredicateKey: n.Annotations[BundlePredicateKey]}
		layers = append(layers, layer)
	}
	return layers
}

// Signed reports whether a verifier's signer has vouched for a digest, in either
// format. Bundles name no image, so they count only where no .sig names another.
func (f *Finder) Signed(
	ctx context.Context, from store.Reader, subject digest.Digest,
	verifier Verifier, rightName func(identity string) bool,
) (bool, error) {
	layers, err := f.likeliestFirst(ctx, from, subject, rightName)
	if err != nil {
		return false, err
	}
	var otherName bool
	signed, err := anySigned(ctx, from, layers, verifier, subject, func(payload []byte) bool {
		identity, ok := nameIn(payload, subject)
		otherName = otherName || ok
		return ok && (rightName == nil || rightName(identity))
	})
	if signed || otherName || err != nil {
		return signed, err
	}
	bundles, err := f.Bundles(ctx, from, subject)
	if err != nil {
		return false, err
	}
	return HoldsStatement(ctx, from, BundleLayers(bundles), verifier, subject, SignStatement(subject))
}
