package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Archive is what an export says of its mirror, with its lock.
type Archive = facts.Archive

// ReadArchive gives the facts from which a config is written behind the gap. It checks the archive's signatures with
// ArchiveKey and with the keys of signing, which may be nil, and with neither, with the key that the archive brings.
// It contacts no registry.
func ReadArchive(ctx context.Context, signing *config.Signing, options Options, how ImportOptions) (*Archive, error) {
	r, err := begin(ctx, &config.Config{Signing: signing}, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	images, _, err := r.openArchive(ctx, how.From)
	if err != nil {
		return nil, err
	}
	mirror, err := airgap.ReadFacts(how.From, r.Pool)
	if errors.Is(err, airgap.ErrNoFacts) {
		return nil, run.Usage("%s is from an earlier release of fixarch, so it lacks the sources' hosts, the accepted "+
			"findings, the public key and the names that are signed. Export it again with this release, "+
			"or load it as it is with `fixarch import %[1]s --mirror MIRROR`", how.From)
	}
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	archive := &Archive{Mirror: *mirror}
	if archive.Lock, err = airgap.LockOf(mirror, images); err != nil {
		return nil, &UsageError{Err: err}
	}
	checker := airgap.Checker{Fetcher: r.Fetcher, Finder: r.Finder}
	if checker.Signers, err = r.demandedSigners(ctx, how.ArchiveKey, mirror.Signing); err != nil {
		return nil, &UsageError{Err: err}
	}
	faults := make([]string, len(images))
	sched.Jobs(r.Jobs, images, nil, func(i int, p airgap.Packed) { faults[i] = checker.Fault(ctx, p) })
	archive.Faults = slices.DeleteFunc(faults, func(fault string) bool { return fault == "" })
	return archive, context.Cause(ctx)
}

func (r *command) demandedSigners(ctx context.Context, key string, brought *facts.Signing) ([]attach.Verifier, error) {
	signers, err := r.LoadVerifiers(ctx)
	if err != nil || key == "" && (len(signers) > 0 || brought.Signer() == "") {
		return signers, err
	}
	trust := config.Trust{Key: key}
	if key == "" {
		if trust, err = r.trustIn(brought); err != nil {
			return nil, err
		}
	}
	signer, err := r.Verifier(ctx, trust)
	if err != nil && key == "" {
		return nil, fmt.Errorf("the key that the archive brings cannot be used, so export it again: %w", err)
	}
	return append(signers, signer), err
}

// trustIn puts an archive's key or trusted root in a temporary file, since a Keyring takes them by name.
func (r *command) trustIn(s *facts.Signing) (config.Trust, error) {
	dir, err := r.Staging.Dir()
	if err != nil {
		return config.Trust{}, err
	}
	file := filepath.Join(dir, "signer")
	trust := config.Trust{Key: file}
	if s.PublicKey == "" {
		trust = config.Trust{Identity: s.Identity, Issuer: s.Issuer, TrustedRoot: file}
	}
	return trust, os.WriteFile(file, []byte(cmp.Or(s.PublicKey, s.TrustedRoot)), 0o600)
}

// mirrorFacts are those that do not depend on the images. verifiers are the config's, in the order of LoadVerifiers.
func mirrorFacts(cfg *config.Config, verifiers []attach.Verifier) (facts.Mirror, error) {
	mirror := facts.Mirror{Flatten: cfg.Flatten, KeepHost: cfg.KeepHost}
	signing := cfg.Signing
	if signing == nil {
		return mirror, nil
	}
	mirror.Signing = &facts.Signing{SignedAs: signing.Places(cfg.Mirror), Formats: signing.Formats}
	if len(signing.Formats) == 0 {
		mirror.Signing.Formats = []string{"sig"}
	}
	if len(verifiers) == 0 {
		return mirror, nil
	}
	first, canTell := verifiers[0].(interface{ Public() ([]byte, error) })
	if !canTell {
		return mirror, nil
	}
	public, err := first.Public()
	if s := mirror.Signing; signing.PublicKeyRef() != "" {
		s.PublicKey = string(public)
	} else {
		s.Identity, s.Issuer, s.TrustedRoot = signing.Identity, signing.Issuer, string(public)
	}
	return mirror, err
}
