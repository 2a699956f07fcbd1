package signing

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/types"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// A signer with one hash stands in for a key in a cloud's KMS, which cannot be had.
func TestAKeyThatFixesItsHashIsUsedOrRefusedForThatReason(t *testing.T) {
	p384, rsaKey := Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), Must(rsa.GenerateKey(rand.Reader, 2048))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	subject := digest.FromString("image")
	statement := `{"_type": "https://in-toto.io/Statement/v1", "predicateType": "a", "predicate": {}, ` +
		`"subject": [{"digest": {"sha256": "` + subject.Encoded() + `"}}]}`
	for _, c := range []struct {
		key     crypto.Signer
		hash    crypto.Hash
		logged  bool
		refusal string
	}{
		{p384, crypto.SHA384, false, ""},
		{p384, crypto.SHA256, true, ""},
		{edKey, 0, false, ""},
		{p384, crypto.SHA384, true, "remove signing.rekor"},
		{edKey, 0, true, "remove signing.rekor"},
		{rsaKey, crypto.SHA512, false, "PKCS #1 v1.5 with SHA-256"},
	} {
		signer, err := triedSigner(t.Context(), Must(signature.LoadSigner(c.key, c.hash)), c.logged)
		if c.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), c.refusal) || strings.Contains(err.Error(), "account") {
				t.Errorf("%T with %v: want %q, got %v", c.key, c.hash, c.refusal, err)
			}
			continue
		}
		Check(err)
		public := fileWith(t, Must(cryptoutils.MarshalPublicKeyToPEM(c.key.Public())))
		verifier := Must(NewVerifier(t.Context(), Trust{Key: public}))
		for _, format := range []string{types.DssePayloadType, bundleType} {
			layer := Must(signer.Sign(t.Context(), format, []byte(statement)))
			if _, err := verifier.Verify(t.Context(), subject, layer); err != nil {
				t.Errorf("%T with %v, as %s: %v", c.key, c.hash, format, err)
			}
		}
	}
}

func TestATrustedRootIsLoadedOnceForAllIdentities(t *testing.T) {
	name := fileWith(t, []byte(`{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}`))
	var roots Roots
	Must(roots.NewVerifier(t.Context(), Trust{Identity: "v1", Issuer: "b", TrustedRoot: name}))
	Check(os.Remove(name))
	if _, err := roots.NewVerifier(t.Context(), Trust{Identity: "v2", Issuer: "b", TrustedRoot: name}); err != nil {
		t.Error(err)
	}
}
