package run

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Keyring is pipeline.Keyring.
type Keyring interface {
	Signers(ctx context.Context, signing config.Signing, client *http.Client) ([]attach.Signer, error)
	Verifier(ctx context.Context, trust config.Trust) (attach.Verifier, error)
}

// CanSign reports whether a config says how to make signatures.
func CanSign(signing *config.Signing) bool {
	return signing != nil && (signing.Key != "" || signing.Keyless)
}

// RequireSigningKey fails for a config that has a signed mirror and no way to sign.
func RequireSigningKey(cfg *config.Config) error {
	switch {
	case cfg.Signing == nil || CanSign(cfg.Signing):
		return nil
	case cfg.Imported:
		return Usage("%s has no private key, since archives fill this mirror: "+
			"import the earlier archive again, or roll back outside and bring a new one", cfg.File)
	}
	return Usage("%s says how to check signatures and not how to make them: "+
		"set signing.key or signing.keyless", cfg.File)
}

// LoadSigners opens the config's keys, and so finds a key or token problem before anything is pushed.
func (r *Run) LoadSigners(ctx context.Context) (signers []attach.Signer, err error) {
	if !CanSign(r.Config.Signing) {
		return nil, nil
	}
	if r.Options.Keyring == nil {
		return nil, Usage("%s asks for signing, and no keyring is set in the options", r.Config.File)
	}
	for _, signing := range r.Config.Signing.Keys() {
		loaded, err := r.Options.Keyring.Signers(ctx, signing, r.Pool.Downloads())
		if err != nil {
			return nil, err
		}
		signers = append(signers, loaded...)
	}
	return signers, nil
}

// AsVerifiers gives the signers as those who check their own signatures.
func AsVerifiers(signers []attach.Signer) []attach.Verifier {
	return filter.Map(signers, func(signer attach.Signer) attach.Verifier { return signer })
}

// Verifier opens one signer's public key.
func (r *Run) Verifier(ctx context.Context, trust config.Trust) (attach.Verifier, error) {
	if r.Options.Keyring == nil {
		return nil, Usage("%s asks for signatures to be checked, and no keyring is set in the options", r.Config.File)
	}
	return r.Options.Keyring.Verifier(ctx, trust)
}

// LoadVerifiers gives those whose signatures the mirror must have. It needs no secret.
func (r *Run) LoadVerifiers(ctx context.Context) (verifiers []attach.Verifier, err error) {
	signing := r.Config.Signing
	if signing == nil {
		return nil, nil
	}
	var trusts []config.Trust
	if key := signing.PublicKeyRef(); key != "" {
		trusts = append(trusts, config.Trust{Key: key})
	}
	if signing.Identity != "" {
		trusts = append(trusts,
			config.Trust{Identity: signing.Identity, Issuer: signing.Issuer, TrustedRoot: signing.TrustedRoot})
	}
	if len(trusts) == 0 {
		return nil, Usage("%s does not say whose signatures to expect: "+
			"set signing.public-key, or signing.identity and issuer", r.Config.File)
	}
	for _, second := range signing.Keys()[1:] {
		if second.PublicKeyRef() == "" {
			return nil, Usage("%s does not say how to check the second key: set signing.second-public-key",
				r.Config.File)
		}
		trusts = append(trusts, config.Trust{Key: second.PublicKeyRef()})
	}
	for _, trust := range trusts {
		verifier, err := r.Verifier(ctx, trust)
		if err != nil {
			return nil, err
		}
		verifiers = append(verifiers, verifier)
	}
	return verifiers, nil
}

// LoadVerifiersIfAny is for commands that can do without, and then say so.
func (r *Run) LoadVerifiersIfAny(ctx context.Context, otherwise string) []attach.Verifier {
	verifiers, err := r.LoadVerifiers(ctx)
	if err != nil {
		r.Note("%s: %v.", otherwise, err)
	}
	return verifiers
}

// LoadTrust sets up each image's `verify`, and so finds a bad key or trusted root before any source is read.
// An identity that depends on the tag gets its verifier once the tag is known.
func (r *Run) LoadTrust(ctx context.Context) (check.Sources, error) {
	var opened sched.Once[config.Trust, attach.Verifier]
	open := func(ctx context.Context, trust config.Trust) (attach.Verifier, error) {
		return opened.Do(ctx, trust, func() (attach.Verifier, error) { return r.Verifier(ctx, trust) })
	}
	for _, image := range r.Config.Images {
		if image.Verify == nil {
			continue
		}
		if _, err := open(ctx, image.Verify.ForTag(cmp.Or(image.Source.Tag, "latest"))); err != nil {
			return check.Sources{}, fmt.Errorf("%s:%d: verify: %w", r.Config.File, image.Line, err)
		}
	}
	return check.Sources{Finder: r.Finder, Verifier: open, Paths: r.Paths}, nil
}

// Signatures is the check of a mirror's signatures.
func (r *Run) Signatures(verifiers []attach.Verifier, thorough bool) check.Signatures {
	return check.Signatures{Finder: r.Finder, Signing: r.Config.Signing, Verifiers: verifiers, Thorough: thorough}
}

// ArchiveSigners are who must have signed the archive.
func (r *Run) ArchiveSigners(ctx context.Context, key string, own []attach.Signer) (all []attach.Verifier, err error) {
	switch signing := r.Config.Signing; {
	case key != "":
		all = make([]attach.Verifier, 1)
		all[0], err = r.Verifier(ctx, config.Trust{Key: key})
	case signing == nil:
		r.Note("The archive's signatures are not checked, because no key is given.")
	case signing.PublicKey == "" && signing.Identity == "":
		all = AsVerifiers(own)
	default:
		all, err = r.LoadVerifiers(ctx)
	}
	// A second key may be newer than the archive.
	if signing := r.Config.Signing; key == "" && signing != nil && signing.SecondKey != "" && err == nil {
		all = all[:len(all)-1]
	}
	if len(own) == 0 && !r.Config.Imported {
		r.NoteLasting("Signatures are copied as they are. They name the first mirror, so podman and CRI-O " +
			"need remapIdentity; an images.yaml with signing.key signs the new names.")
	}
	return all, err
}
