package signing

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/kms"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/aws" // each provider registers its scheme
	_ "github.com/sigstore/sigstore/pkg/signature/kms/azure"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/gcp"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/hashivault"
	"github.com/sigstore/sigstore/pkg/signature/options"

	"github.com/fixarch/fixarch/internal/text"
)

// Key says how to sign with a key.
type Key struct {
	// Ref is a file, env://NAME or a KMS URI.
	Ref string
	// Password is asked only for a key that does not open without one.
	Password func() ([]byte, error)
	// Rekor is the address of a transparency log. Empty: nothing is logged.
	Rekor  string
	Client *http.Client
}

// GenerateKey makes a pair in cosign's format.
func GenerateKey(password []byte) (privatePEM, publicPEM []byte, err error) {
	pair, err := cosign.GenerateKeyPair(func(bool) ([]byte, error) { return password, nil })
	if err != nil {
		return nil, nil, err
	}
	return pair.PrivateBytes, pair.PublicBytes, nil
}

// NewKeySigner opens a key. It makes one trial signature, since a KMS may show a key that it will not use.
func NewKeySigner(ctx context.Context, k Key) (*Signer, error) {
	private, err := loadPrivate(ctx, k)
	if err != nil {
		return nil, fmt.Errorf("signing key %s: %w", shown(k.Ref), err)
	}
	s, err := triedSigner(ctx, private, k.Rekor != "")
	if err != nil {
		return nil, fmt.Errorf("signing key %s: %w", shown(k.Ref), err)
	}
	if k.Rekor == "" {
		return s, nil
	}
	s.needsEntry = true
	s.log, err = openLog(ctx, k.Rekor, k.Client)
	return s, err
}

func triedSigner(ctx context.Context, private signature.Signer, logged bool) (*Signer, error) {
	const (
		message = "fixarch checks this key"
		denied  = "%w; check the key's name and this account's right to sign with it"
	)
	public, err := private.PublicKey(options.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf(denied, err)
	}
	pem, err := cryptoutils.MarshalPublicKeyToPEM(public)
	if err != nil {
		return nil, err
	}
	verifier, err := keyVerifier(public, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	signed, err := private.SignMessage(strings.NewReader(message), options.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf(denied, err)
	}
	accepts := func(v signature.Verifier) bool {
		return v.VerifySignature(bytes.NewReader(signed), strings.NewReader(message)) == nil
	}
	if !accepts(verifier.options.SigVerifier) {
		return nil, errors.New("it signs in a way that verifiers do not expect, such as RSA with PSS or SHA-512: " +
			"use an ECDSA key, or an RSA key for PKCS #1 v1.5 with SHA-256")
	}
	if plain, _ := signature.LoadVerifier(public, crypto.SHA256); logged && (isEd25519(public) || !accepts(plain)) {
		return nil, errors.New("it does not sign with SHA-256, which cosign needs of a logged signature: " +
			"use a P-256 or RSA key, or remove signing.rekor")
	}
	c := credential{key: private, public: public, pem: pem}
	return &Signer{Verifier: verifier, credential: func(context.Context) (credential, error) { return c, nil }}, nil
}

func isKMS(ref string) bool { return strings.Contains(ref, "://") && !strings.HasPrefix(ref, "env://") }

// shown is a key's name for messages. It hides a key that was pasted in place of its name.
func shown(ref string) string {
	if strings.Contains(ref, "-----BEGIN") {
		return "(a key's text; put it in a variable and write env://NAME)"
	}
	return ref
}

func openKMS(ctx context.Context, ref string) (kms.SignerVerifier, error) {
	key, err := kms.Get(ctx, ref, crypto.SHA256)
	if errors.As(err, new(*kms.ProviderNotFoundError)) {
		return nil, errors.New("a key is a file, env://NAME, awskms://, gcpkms://, azurekms:// or hashivault://")
	}
	return key, err
}

func readPEM(ref string) ([]byte, error) {
	if name, found := strings.CutPrefix(ref, "env://"); found {
		if os.Getenv(name) == "" {
			return nil, errors.New("the variable is empty or not set")
		}
		return []byte(os.Getenv(name)), nil
	}
	content, err := readSmall(ref)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return content, err
}

// readSmall gives the text of a key or a trusted root. It reads only the start of a large file, which is neither.
func readSmall(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(text.NewReader(file), 8<<20))
}

func loadPrivate(ctx context.Context, k Key) (signature.Signer, error) {
	if isKMS(k.Ref) {
		key, err := openKMS(ctx, k.Ref)
		if strings.HasPrefix(k.Ref, "hashivault://") { // any other KMS fixes the hash of each key
			return portable{key}, err
		}
		return key, err
	}
	pem, err := readPEM(k.Ref)
	if err != nil {
		return nil, fmt.Errorf("%w; `fixarch keygen` makes a key", err)
	}
	if !bytes.Contains(pem, []byte("ENCRYPTED SIGSTORE PRIVATE KEY")) &&
		!bytes.Contains(pem, []byte("ENCRYPTED COSIGN PRIVATE KEY")) {
		return nil, errors.New("it is not a private key in cosign's format: " +
			"make one with `fixarch keygen`, or convert it with `cosign import-key-pair`")
	}
	key, err := k.decrypt(pem)
	switch {
	case err == nil:
		return portable{key}, nil
	case isUnsupported(err):
		return nil, fmt.Errorf("%w; use P-256, P-384, P-521, Ed25519, or RSA of 2048, 3072 or 4096 bits", err)
	}
	return nil, fmt.Errorf("%w; set COSIGN_PASSWORD to the key's password", err)
}

// isUnsupported reports whether a key was decrypted, and is of no type that cosign signs with. The libraries say so
// only in words.
func isUnsupported(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "unsupported")
}

func (k Key) decrypt(pem []byte) (signature.Signer, error) {
	password, given := os.LookupEnv("COSIGN_PASSWORD")
	plainEd25519 := &[]signature.LoadOption{}
	key, err := cosign.LoadPrivateKey(pem, []byte(password), plainEd25519)
	if err == nil || isUnsupported(err) || given || k.Password == nil {
		return key, err
	}
	typed, err := k.Password()
	if err != nil {
		return nil, err
	}
	return cosign.LoadPrivateKey(pem, typed, plainEd25519)
}

// PublicKey gives the PEM of a public key in a file, in env://NAME or in a KMS.
func PublicKey(ctx context.Context, ref string) ([]byte, error) {
	key, err := loadPublic(ctx, ref)
	if err != nil {
		return nil, err
	}
	return cryptoutils.MarshalPublicKeyToPEM(key)
}

func loadPublic(ctx context.Context, ref string) (crypto.PublicKey, error) {
	key, err := readPublic(ctx, ref)
	if err != nil && isKMS(ref) {
		return nil, fmt.Errorf("public key %s: %w; check the key's name and this account's right to read it, "+
			"or name the file that `cosign public-key` writes", shown(ref), err)
	}
	if err != nil {
		return nil, fmt.Errorf("public key %s: %w; name the .pub file of the pair", shown(ref), err)
	}
	return key, nil
}

func readPublic(ctx context.Context, ref string) (crypto.PublicKey, error) {
	if isKMS(ref) {
		remote, err := openKMS(ctx, ref)
		if err != nil {
			return nil, err
		}
		return remote.PublicKey(options.WithContext(ctx))
	}
	pem, err := readPEM(ref)
	if err != nil {
		return nil, err
	}
	return cryptoutils.UnmarshalPEMToPublicKey(pem)
}
