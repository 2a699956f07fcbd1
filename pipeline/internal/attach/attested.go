package attach

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// IsProvenance reports whether a predicate type is that of build provenance.
func IsProvenance(predicateType string) bool {
	return strings.HasPrefix(predicateType, "https://slsa.dev/provenance/")
}

// InPlaceOfSignature gives the predicate types of the attestations that a digest has in place of a signer's signature.
// They are that signer's, or anybody's if nobody has signed the digest. It is for explaining, and vouches for nothing.
func (f *Finder) InPlaceOfSignature(
	ctx context.Context, from store.Reader, subject digest.Digest, verifier Verifier,
) ([]string, error) {
	bundles, err := f.bundleLayers(ctx, from, subject)
	if err != nil {
		return nil, err
	}
	layers := slices.Clone(bundles)
	set, err := Open(ctx, from, digesttag.Of(subject, Attestations))
	if err != nil {
		return nil, err
	}
	if set != nil {
		layers = append(layers, set.Layers...)
	}
	var own []string
	_, err = anySigned(ctx, from, slices.Values(layers), verifier, subject, func(payload []byte) bool {
		var s Statement
		if json.Unmarshal(payload, &s) == nil && s.isAbout(subject) && s.PredicateType != signPredicate {
			own = filter.AppendNew(own, s.PredicateType)
		}
		return false
	})
	if len(own) > 0 || err != nil {
		return own, err
	}
	signatures, err := f.signatureSet(ctx, from, subject)
	if signatures != nil || len(ofPredicate(bundles, signPredicate)) > 0 || err != nil {
		return nil, err
	}
	var claimed []string
	for _, layer := range layers {
		if predicateType := layer.Annotations[PredicateKey]; predicateType != "" {
			claimed = filter.AppendNew(claimed, predicateType)
		}
	}
	return claimed, nil
}
