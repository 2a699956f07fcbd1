package signing

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"io"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

// hashes are the values of Trust.Hash.
var hashes = map[string]crypto.Hash{
	"": crypto.SHA256, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// curveHash is the hash that cosign and the clouds' KMS pair with a P-384 or P-521 key. It is 0 for any other key.
func curveHash(key crypto.PublicKey) crypto.Hash {
	if key, ok := key.(*ecdsa.PublicKey); ok {
		return map[elliptic.Curve]crypto.Hash{elliptic.P384(): crypto.SHA384, elliptic.P521(): crypto.SHA512}[key.Curve]
	}
	return 0
}

func isEd25519(key crypto.PublicKey) bool {
	_, ok := key.(ed25519.PublicKey)
	return ok
}

// loadVerifier accepts a key's signatures of one hash, and those that `cosign sign` makes with such a key unasked.
// Its releases differ in that: the later ones use a large curve's own hash, and Ed25519ph.
func loadVerifier(key crypto.PublicKey, hash crypto.Hash) (signature.Verifier, error) {
	asked, err := signature.LoadVerifier(key, hash)
	if err != nil || curveHash(key) == 0 && !isEd25519(key) {
		return asked, err
	}
	unasked, err := signature.LoadDefaultVerifier(key, options.WithED25519ph())
	return either{asked, unasked}, err
}

// either accepts what one of two verifiers of the same key accepts.
type either struct {
	signature.Verifier
	other signature.Verifier
}

func (e either) VerifySignature(signed, message io.Reader, opts ...signature.VerifyOption) error {
	signedBytes, err := io.ReadAll(signed)
	if err != nil {
		return err
	}
	messageBytes, err := io.ReadAll(message)
	if err != nil {
		return err
	}
	if e.Verifier.VerifySignature(bytes.NewReader(signedBytes), bytes.NewReader(messageBytes), opts...) == nil {
		return nil
	}
	return e.other.VerifySignature(bytes.NewReader(signedBytes), bytes.NewReader(messageBytes), opts...)
}

// portable makes the signatures that verifiers expect if they are told nothing: of SHA-256 whatever the curve, and
// plain Ed25519. podman and CRI-O know no others.
type portable struct{ signature.Signer }

func (p portable) SignMessage(message io.Reader, opts ...signature.SignOption) ([]byte, error) {
	public, err := p.PublicKey()
	if err != nil {
		return nil, err
	}
	hash := crypto.SHA256
	if isEd25519(public) {
		hash = 0
	}
	return p.Signer.SignMessage(message, append(opts, options.WithCryptoSignerOpts(hash))...)
}
