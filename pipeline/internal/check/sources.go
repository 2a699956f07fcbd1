package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
)

// Sources checks who signed the sources of the images that have `verify`.
type Sources struct {
	Finder   *attach.Finder
	Verifier func(context.Context, config.Trust) (attach.Verifier, error)
	Paths    portable.Paths
}

// Untrusted gives a finding if a part of the image's source lacks its signature.
func (s Sources) Untrusted(ctx context.Context, source resolve.Image) ([]finding.Finding, error) {
	if source.Image.Verify == nil {
		return nil, nil
	}
	trust := source.Image.Verify.ForTag(source.Source.Tag)
	for _, p := range source.Present() {
		signed, err := s.signed(ctx, p, trust)
		if err != nil {
			return nil, err
		}
		if !signed {
			message := fmt.Sprintf("%s has no valid signature by %s for its digest %s%s", s.Paths.Ref(p.Ref),
				s.signer(trust), p.Digest, cmp.Or(s.otherHash(ctx, p, trust), s.onlyAttested(ctx, p, trust)))
			return []finding.Finding{finding.New(finding.UntrustedSource, p.Platform.String(), "", message)}, nil
		}
	}
	return nil, nil
}

func (s Sources) signed(ctx context.Context, p resolve.Part, trust config.Trust) (bool, error) {
	verifier, err := s.Verifier(ctx, trust)
	if err != nil {
		return false, err
	}
	return s.Finder.Signed(ctx, p.From, p.Digest, verifier, nil)
}

func (s Sources) signer(trust config.Trust) string {
	if trust.IdentityMatch != "" {
		return "an identity that matches " + trust.IdentityMatch
	}
	return cmp.Or(trust.Identity, "the key "+s.Paths.Path(trust.Key))
}

// otherHash and onlyAttested give a reason for a refusal, or "". The refusal stands whatever they fail to read.
func (s Sources) otherHash(ctx context.Context, p resolve.Part, trust config.Trust) string {
	for _, hash := range []string{"sha256", "sha384", "sha512"} {
		if trust.Key == "" || hash == cmp.Or(trust.Hash, "sha256") {
			continue
		}
		other := trust
		other.Hash = hash
		if signed, _ := s.signed(ctx, p, other); signed {
			return fmt.Sprintf(". That key has signed it with another hash: set `hash: %s` under `verify`", hash)
		}
	}
	return ""
}

func (s Sources) onlyAttested(ctx context.Context, p resolve.Part, trust config.Trust) string {
	verifier, err := s.Verifier(ctx, trust)
	if err != nil {
		return ""
	}
	types, _ := s.Finder.InPlaceOfSignature(ctx, p.From, p.Digest, verifier)
	if len(types) == 0 {
		return ""
	}
	what := "attestations"
	if slices.ContainsFunc(types, attach.IsProvenance) {
		what = "build provenance"
	}
	const maxShown = 3
	return fmt.Sprintf(". It has only %s (%s), which `verify` does not take for a signature: "+
		"ask its publisher to sign it, or check that yourself and pin the digest in place of `verify`",
		what, text.SomeOf(types, maxShown))
}
