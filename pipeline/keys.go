package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
)

// This file sets up who signs and who is trusted, and for which names.

func (r *run) formats() attach.Formats {
	if r.config.Signing == nil {
		return attach.Formats{}
	}
	formats := r.config.Signing.Formats
	return attach.Formats{Sig: len(formats) == 0 || slices.Contains(formats, "sig"), Bundle: slices.Contains(formats, "bundle")}
}

func (r *run) canSign() bool {
	return r.config.Signing != nil && (r.config.Signing.Key != "" || r.config.Signing.Keyless)
}

// loadSigners finds a key or token problem before anything is pushed.
func (r *run) loadSigners(ctx context.Context) error {
	r.sealer = &attach.Sealer{Finder: r.finder, Formats: r.formats(), Thorough: r.Recheck}
	if !r.canSign() {
		return nil
	}
	if r.Keyring == nil {
		return usage("%s asks for signing, and no keyring is set in the options", r.config.File)
	}
	signers, err := r.Keyring.Signers(ctx, *r.config.Signing, r.pool.Downloads())
	r.verifiers = nil
	for _, signer := range signers {
		r.sealer.Signers, r.verifiers = append(r.sealer.Signers, signer), append(r.verifiers, signer)
	}
	return err
}

func (r *run) verifier(ctx context.Context, trust config.Trust) (Verifier, error) {
	if r.Keyring == nil {
		return nil, usage("%s asks for signatures to be checked, and no keyring is set in the options", r.config.File)
	}
	return r.Keyring.Verifier(ctx, trust)
}

// loadVerifiers needs no secret.
func (r *run) loadVerifiers(ctx context.Context) error {
	signing := r.config.Signing
	if signing == nil {
		return nil
	}
	var trusts []config.Trust
	if key := signing.PublicKeyRef(); key != "" {
		trusts = append(trusts, config.Trust{Key: key})
	}
	if signing.Identity != "" {
		trusts = append(trusts, config.Trust{Identity: signing.Identity, Issuer: signing.Issuer, TrustedRoot: signing.TrustedRoot})
	}
	if len(trusts) == 0 {
		return usage("%s does not say whose signatures to expect: set signing.public-key, or signing.identity and issuer", r.config.File)
	}
	for _, trust := range trusts {
		verifier, err := r.verifier(ctx, trust)
		if err != nil {
			return err
		}
		r.verifiers = append(r.verifiers, verifier)
	}
	return nil
}

// loadVerifiersIfAny is for commands that can do without, and then say so.
func (r *run) loadVerifiersIfAny(ctx context.Context, otherwise string) {
	if err := r.loadVerifiers(ctx); err != nil {
		r.verifiers, r.notes = nil, append(r.notes, fmt.Sprintf("%s: %v.", otherwise, err))
	}
}

// loadTrust sets up each image's `verify`.
func (r *run) loadTrust(ctx context.Context) (err error) {
	r.trusted = map[config.Trust]Verifier{}
	for _, image := range r.config.Images {
		if trust := image.Verify; trust != nil && r.trusted[*trust] == nil {
			if r.trusted[*trust], err = r.verifier(ctx, *trust); err != nil {
				return fmt.Errorf("%s:%d: verify: %w", r.config.File, image.Line, err)
			}
		}
	}
	return nil
}

// upstreamName is how a node asks for the image without a mirror.
func (j *job) upstreamName(n *name) string {
	if j.Source.Host == "" {
		return "localhost/" + n.text
	}
	return j.Source.Host + "/" + j.Source.Repository + ":" + cmp.Or(j.Source.Tag, n.ref.Tag)
}

// identities are the full names to sign, with their tags, as podman and CRI-O want them.
func (j *job) identities(names []*name) (identities []string) {
	if j.config.Signing == nil {
		return nil
	}
	places := j.config.Signing.Identities
	if j.config.Mirror.Host != "" {
		places = append([]string{j.config.Mirror.String()}, places...)
	} else if len(places) == 0 {
		places = []string{"source"}
	}
	for _, n := range names {
		for _, place := range places {
			identity := path.Join(place, n.text)
			if place == "source" {
				identity = j.upstreamName(n)
			}
			identities = append(identities, identity)
		}
		// An import checks each name against its signature, and the source's name does not show an alias.
		if !slices.ContainsFunc(identities, func(identity string) bool { return strings.HasSuffix(identity, "/"+n.text) }) {
			identities = append(identities, "localhost/"+n.text)
		}
	}
	slices.Sort(identities)
	return slices.Compact(identities)
}

func (j *job) demand(names []*name, thorough bool) attach.Demand {
	return attach.Demand{Formats: j.formats(), Verifiers: j.verifiers, Identities: j.identities(names), Thorough: thorough}
}
