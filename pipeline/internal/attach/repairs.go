package attach

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Repair gives the predicate of a digest's repair attestation, in either format. It is nil unless the verifier's
// signer has made one.
func (f *Finder) Repair(
	ctx context.Context, from store.Reader, subject digest.Digest, verifier Verifier,
) (predicate json.RawMessage, err error) {
	layers, err := f.bundleLayers(ctx, from, subject)
	if err != nil {
		return nil, err
	}
	tagged, err := f.resolve(ctx, from, digesttag.Of(subject, Attestations))
	if err != nil {
		return nil, err
	}
	if tagged != "" {
		set, err := image.Load(ctx, from, tagged.String())
		if err != nil && !fault.IsUnusable(err) && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		layers = slices.Concat(set.Layers, layers)
	}
	_, err = anySigned(ctx, from, slices.Values(ofPredicate(layers, repairPredicate)), verifier, subject,
		func(payload []byte) bool {
			var s Statement
			if json.Unmarshal(payload, &s) == nil && s.PredicateType == repairPredicate && s.isAbout(subject) {
				predicate = s.Predicate
			}
			return predicate != nil
		})
	return predicate, err
}
