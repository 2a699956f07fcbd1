package signing

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore-go/pkg/sign"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/fixarch/fixarch/internal/loopback"
)

// Keyless says how to sign with GitHub Actions' OIDC token.
type Keyless struct {
	// Fulcio, Rekor and TrustedRoot default to the public Sigstore's.
	Fulcio, Rekor, TrustedRoot string
	// Identity and Issuer, if set, are what the certificate must say.
	Identity, Issuer string
	Client           *http.Client
}

// NewKeylessSigner makes a signer that has Fulcio's certificates: the first at once, and later ones as they run out.
func NewKeylessSigner(ctx context.Context, k Keyless) (*Signer, error) {
	if k.Fulcio != "" && (k.TrustedRoot == "" || k.Rekor == "") {
		return nil, errors.New("a Fulcio of your own needs signing.rekor and signing.trusted-root too, " +
			"or the public Sigstore's would be used")
	}
	if u, err := url.Parse(k.Fulcio); k.Fulcio != "" && (err != nil || !isPrivateLink(u)) {
		return nil, errors.New("signing.fulcio must be an https:// address, because the OIDC token is sent to it")
	}
	s := &Signer{credential: (&certifier{Keyless: k}).current}
	first, err := s.credential(ctx)
	if err != nil {
		return nil, err
	}
	own, err := certificate.SummarizeCertificate(first.certificate)
	if err != nil {
		return nil, fmt.Errorf("reading Fulcio's certificate: %w", err)
	}
	trust := Trust{Identity: own.SubjectAlternativeName, Issuer: own.Issuer, TrustedRoot: k.TrustedRoot}
	if k.Identity != "" && (k.Identity != trust.Identity || k.Issuer != trust.Issuer) {
		return nil, fmt.Errorf("this job signs as %s from %s, which signing.identity and issuer would not accept: "+
			"correct them", trust.Identity, trust.Issuer)
	}
	s.Verifier, err = NewVerifier(ctx, trust)
	if err != nil {
		return nil, err
	}
	issuers, err := s.issuersOf(first.certificate)
	check := s.options
	_, invalid := cosign.ValidateAndUnpackCert(first.certificate, &check)
	if err := cmp.Or(err, invalid); err != nil {
		return nil, fmt.Errorf("nobody with this trusted root would accept Fulcio's certificate: %w; "+
			"check signing.trusted-root", err)
	}
	s.needsChain = len(issuers) > 1
	s.log, err = openLog(ctx, cmp.Or(k.Rekor, "https://rekor.sigstore.dev"), k.Client)
	return s, err
}

// issuersOf gives a certificate's chain from the trusted root: any intermediates, and then the root.
func (v *Verifier) issuersOf(leaf *x509.Certificate) ([]*x509.Certificate, error) {
	chains, err := verify.VerifyLeafCertificate(leaf.NotBefore, leaf, v.options.TrustedMaterial)
	if err != nil {
		return nil, err
	}
	return chains[0][1:], nil
}

func isPrivateLink(u *url.URL) bool {
	return u.Scheme == "https" || loopback.Is(u.Host)
}

type certifier struct {
	Keyless

	mu      sync.Mutex
	latest  credential
	renewAt time.Time
}

// current gives a certificate, and renews it at half of its life: the log must see each signature before the end.
func (c *certifier) current(ctx context.Context) (credential, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.renewAt) {
		return c.latest, nil
	}
	token, err := githubToken(ctx, c.Client)
	if err != nil {
		return credential{}, fmt.Errorf("keyless signing: %w; "+
			"it works in a GitHub Actions job with the permission `id-token: write`", err)
	}
	pair, err := sign.NewEphemeralKeypair(nil)
	if err != nil {
		return credential{}, err
	}
	address := strings.TrimRight(cmp.Or(c.Fulcio, "https://fulcio.sigstore.dev"), "/")
	fulcio := sign.NewFulcio(&sign.FulcioOptions{
		BaseURL: address, Timeout: -1, Transport: withContext{ctx, c.Client.Transport},
	})
	der, err := fulcio.GetCertificate(ctx, pair, &sign.CertificateProviderOptions{IDToken: token})
	leaf, invalid := x509.ParseCertificate(der)
	if err := cmp.Or(err, invalid); err != nil {
		return credential{}, fmt.Errorf("getting a certificate from %s: %s",
			address, strings.ReplaceAll(err.Error(), token, "[redacted]"))
	}
	c.latest = credential{
		key: ephemeral{pair}, public: pair.GetPublicKey(),
		pem: cryptoutils.PEMEncode(cryptoutils.CertificatePEMType, der), certificate: leaf,
	}
	c.renewAt = time.Now().Add(leaf.NotAfter.Sub(leaf.NotBefore) / 2)
	return c.latest, nil
}

// withContext is a transport that lets Ctrl-C stop a client that does not pass its context on.
type withContext struct {
	ctx  context.Context //nolint:containedctx // that is its purpose
	next http.RoundTripper
}

func (w withContext) RoundTrip(r *http.Request) (*http.Response, error) {
	return cmp.Or(w.next, http.DefaultTransport).RoundTrip(r.WithContext(w.ctx))
}

func githubToken(ctx context.Context, client *http.Client) (string, error) {
	address, err := url.Parse(os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"))
	bearer := os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	if err != nil || bearer == "" || address.Host == "" || !isPrivateLink(address) {
		return "", errors.New("there is no OIDC token to be had")
	}
	query := address.Query()
	query.Set("audience", "sigstore")
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "bearer "+bearer)
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("asking for an OIDC token: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	var token struct{ Value string }
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&token) != nil || token.Value == "" {
		return "", fmt.Errorf("the OIDC token service answered %s with no token", response.Status)
	}
	return token.Value, nil
}

// ephemeral gives sigstore-go's key pair the interface that cosign takes.
type ephemeral struct{ pair *sign.EphemeralKeypair }

func (e ephemeral) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return e.pair.GetPublicKey(), nil
}

func (e ephemeral) SignMessage(message io.Reader, _ ...signature.SignOption) ([]byte, error) {
	data, err := io.ReadAll(message)
	if err != nil {
		return nil, err
	}
	signed, _, err := e.pair.SignData(context.Background(), data)
	return signed, err
}
