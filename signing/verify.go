package signing

import (
	"context"
	"crypto"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	sigstorebundle "github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// Trust names a signer: by Key, or by Issuer and one of Identity and IdentityMatch.
type Trust struct {
	// Key is a public key: a file, env://NAME or a KMS URI.
	Key              string
	Identity, Issuer string
	// TrustedRoot is a trusted_root.json. Empty: the public Sigstore's, fetched over TUF.
	TrustedRoot string
	// IdentityMatch is a regular expression for the whole identity.
	IdentityMatch string
	// Hash is what the key signs with: sha256 (the default), sha384 or sha512. A P-384 or P-521 key may always use
	// its curve's own.
	Hash string
}

// Verifier checks one signer's signatures. Once made, it contacts nobody.
type Verifier struct {
	options cosign.CheckOpts
	// needsEntry refuses a key's signatures that were never logged.
	needsEntry bool
	// needsChain refuses signatures that do not bring their intermediates, so that a signer makes them again.
	needsChain bool
}

// NewVerifier loads the key, or the trusted root. A key's signatures need no log entry.
func NewVerifier(ctx context.Context, trust Trust) (*Verifier, error) {
	return new(Roots).NewVerifier(ctx, trust)
}

// Roots makes verifiers that share their trusted roots, for a run with many identities. Its zero value is ready.
type Roots struct {
	mu     sync.Mutex
	loaded map[string]root.TrustedMaterial
}

// NewVerifier is as the function of that name, but loads each trusted root only once.
func (r *Roots) NewVerifier(ctx context.Context, trust Trust) (*Verifier, error) {
	if trust.Key != "" {
		if hashes[trust.Hash] == 0 {
			return nil, fmt.Errorf("the hash %q is not one of sha256, sha384 and sha512", trust.Hash)
		}
		key, err := loadPublic(ctx, trust.Key)
		if err != nil {
			return nil, err
		}
		return keyVerifier(key, hashes[trust.Hash])
	}
	identity := cosign.Identity{Subject: trust.Identity, Issuer: trust.Issuer}
	if trust.IdentityMatch != "" {
		// cosign looks for a match anywhere in the identity.
		identity.SubjectRegExp = "^(?:" + trust.IdentityMatch + ")$"
	}
	material, err := r.load(trust.TrustedRoot)
	if err != nil {
		return nil, fmt.Errorf("loading Sigstore's trusted root: %w; "+
			"`trusted-root` names a trusted_root.json on disk", err)
	}
	return &Verifier{options: cosign.CheckOpts{
		TrustedMaterial: material, Identities: []cosign.Identity{identity},
		// A private Sigstore may run no certificate log.
		IgnoreSCT: len(material.CTLogs()) == 0, Offline: true,
	}}, nil
}

func (r *Roots) load(file string) (root.TrustedMaterial, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if material, found := r.loaded[file]; found {
		return material, nil
	}
	material, err := loadRoot(file)
	if err != nil {
		return nil, err
	}
	if r.loaded == nil {
		r.loaded = map[string]root.TrustedMaterial{}
	}
	r.loaded[file] = material
	return material, nil
}

// loadRoot reads a trusted root. With no file, it fetches the public Sigstore's.
func loadRoot(file string) (root.TrustedMaterial, error) {
	if file == "" {
		return cosign.TrustedRoot()
	}
	content, err := readSmall(file)
	if err != nil {
		return nil, fmt.Errorf("failed to read trusted root %w", err)
	}
	return root.NewTrustedRootFromJSON(content)
}

// Public gives all that somebody else needs in order to check the same signatures with no network: the key's PEM, or
// for an identity the trusted root's JSON.
func (v *Verifier) Public() ([]byte, error) {
	if v.options.SigVerifier == nil {
		return json.Marshal(v.options.TrustedMaterial)
	}
	key, err := v.options.SigVerifier.PublicKey()
	if err != nil {
		return nil, err
	}
	return cryptoutils.MarshalPublicKeyToPEM(key)
}

func keyVerifier(key crypto.PublicKey, hash crypto.Hash) (*Verifier, error) {
	verifier, err := loadVerifier(key, hash)
	return &Verifier{options: cosign.CheckOpts{
		SigVerifier: verifier, IgnoreTlog: true, TrustedMaterial: &root.BaseTrustedMaterial{},
	}}, err
}

var (
	errNotLogged = errors.New("the signature is not in the transparency log")
	errNoChain   = errors.New("the signature lacks its certificate chain")
)

// Verify checks that a layer was signed by this signer and is about the
// subject. It returns the simple-signing payload, or the in-toto statement.
func (v *Verifier) Verify(ctx context.Context, subject digest.Digest, layer ocispec.Descriptor) ([]byte, error) {
	check := v.options
	if strings.HasPrefix(layer.MediaType, "application/vnd.dev.sigstore.bundle") {
		return v.verifyBundle(ctx, &check, subject, layer.Data)
	}
	chain := layer.Annotations[static.ChainAnnotationKey]
	if v.needsChain && chain == "" {
		return nil, errNoChain
	}
	var extras []static.Option
	if certificate := layer.Annotations[static.CertificateAnnotationKey]; certificate != "" {
		extras = append(extras, static.WithCertChain([]byte(certificate), []byte(chain)))
	}
	proof := new(bundle.RekorBundle)
	if json.Unmarshal([]byte(layer.Annotations[static.BundleAnnotationKey]), proof) == nil {
		extras = append(extras, static.WithBundle(proof))
	} else if v.needsEntry {
		return nil, errNotLogged
	}
	signed, err := static.NewSignature(layer.Data, layer.Annotations[static.SignatureAnnotationKey], extras...)
	if err != nil {
		return nil, err
	}
	hash := v1.Hash{Algorithm: subject.Algorithm().String(), Hex: subject.Encoded()}
	if layer.MediaType != types.DssePayloadType {
		check.ClaimVerifier = cosign.SimpleClaimVerifier
		_, err = cosign.VerifyImageSignature(ctx, signed, hash, &check)
		return layer.Data, err
	}
	check.ClaimVerifier = cosign.IntotoSubjectClaimVerifier
	if _, err := cosign.VerifyBlobAttestation(ctx, signed, hash, &check); err != nil {
		return nil, err
	}
	var envelope struct{ Payload []byte }
	err = json.Unmarshal(layer.Data, &envelope)
	return envelope.Payload, err
}

func (v *Verifier) verifyBundle(
	ctx context.Context, check *cosign.CheckOpts, subject digest.Digest, data []byte,
) ([]byte, error) {
	var b sigstorebundle.Bundle
	if err := b.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	if v.needsEntry && len(b.GetVerificationMaterial().GetTlogEntries()) == 0 {
		return nil, errNotLogged
	}
	sum, err := hex.DecodeString(subject.Encoded())
	if err != nil {
		return nil, err
	}
	// Rekor 2 gives no time of its own, so its entries come with a signed one.
	timestamps := b.GetVerificationMaterial().GetTimestampVerificationData().GetRfc3161Timestamps()
	check.UseSignedTimestamps = check.SigVerifier == nil && len(timestamps) > 0
	_, err = cosign.VerifyNewBundle(ctx, check, verify.WithArtifactDigest(subject.Algorithm().String(), sum), &b)
	return b.GetDsseEnvelope().GetPayload(), err
}
