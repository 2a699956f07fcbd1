// Package signing makes and checks cosign signatures as values: layers with
// their data inline. Storing and fetching them is the caller's job.
package signing

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/cosign/v2/pkg/cosign/bundle"
	"github.com/sigstore/cosign/v2/pkg/oci/static"
	"github.com/sigstore/cosign/v2/pkg/types"
	rekor "github.com/sigstore/rekor/pkg/generated/client"
	"github.com/sigstore/rekor/pkg/generated/client/tlog"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"
	"github.com/sigstore/sigstore/pkg/signature/options"
)

const bundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

// Signer signs with a key or a keyless certificate, and verifies its own signatures.
type Signer struct {
	*Verifier
	credential func(context.Context) (credential, error)
	// log is nil if nothing is logged.
	log *rekor.Rekor
}

// credential is a private key, and what tells a verifier whose it is.
type credential struct {
	key    signature.Signer
	public crypto.PublicKey
	// pem is the certificate if there is one, else the public key.
	pem []byte
	// certificate is nil for a key.
	certificate *x509.Certificate
}

// Sign gives a simple-signing layer for a payload, or a DSSE envelope or a
// Sigstore bundle for an in-toto statement, as mediaType says.
func (s *Signer) Sign(ctx context.Context, mediaType string, payload []byte) (ocispec.Descriptor, error) {
	c, err := s.credential(ctx)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	layer := ocispec.Descriptor{MediaType: mediaType, Annotations: map[string]string{}}
	var entry *models.LogEntryAnon
	switch mediaType {
	case types.SimpleSigningMediaType:
		var signed []byte
		signed, entry, err = s.signPayload(ctx, c, payload)
		layer.Data = payload
		layer.Annotations[static.SignatureAnnotationKey] = base64.StdEncoding.EncodeToString(signed)
	case types.DssePayloadType, bundleType:
		layer.Data, entry, err = s.signStatement(ctx, c, payload)
		layer.Annotations[static.SignatureAnnotationKey] = ""
	default:
		err = fmt.Errorf("%s is not a signature's media type", mediaType)
	}
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if mediaType == bundleType {
		layer.Annotations = nil
		layer.Data, err = bundle.MakeNewBundle(c.public, entry, payload, layer.Data, c.pem, nil)
	} else {
		err = s.annotate(layer.Annotations, c, entry)
	}
	layer.Digest, layer.Size = digest.FromBytes(layer.Data), int64(len(layer.Data))
	return layer, err
}

func (s *Signer) signPayload(
	ctx context.Context, c credential, payload []byte,
) (signed []byte, entry *models.LogEntryAnon, err error) {
	signed, err = c.key.SignMessage(bytes.NewReader(payload), options.WithContext(ctx))
	if err != nil || s.log == nil {
		return signed, nil, err
	}
	sum := sha256.New()
	sum.Write(payload)
	entry, err = cosign.TLogUpload(ctx, s.log, signed, sum, c.pem)
	if err != nil && curveHash(c.public) != 0 {
		err = fmt.Errorf("%w; a log may refuse a P-384 or P-521 key with SHA-256, where it takes a P-256 key", err)
	}
	return signed, entry, logError(err)
}

func (s *Signer) signStatement(
	ctx context.Context, c credential, statement []byte,
) (envelope []byte, entry *models.LogEntryAnon, err error) {
	signer := dsse.WrapSigner(c.key, types.IntotoPayloadType)
	envelope, err = signer.SignMessage(bytes.NewReader(statement), options.WithContext(ctx))
	if err != nil || s.log == nil {
		return envelope, nil, err
	}
	entry, err = cosign.TLogUploadDSSEEnvelope(ctx, s.log, envelope, c.pem)
	return envelope, entry, logError(err)
}

func (s *Signer) annotate(annotations map[string]string, c credential, entry *models.LogEntryAnon) error {
	if c.certificate != nil {
		// A verifier that has only Fulcio's root, as Kyverno does, gets the intermediates from here.
		issuers, err := s.issuersOf(c.certificate)
		if err != nil {
			return err
		}
		chain, err := cryptoutils.MarshalCertificatesToPEM(issuers)
		if err != nil {
			return err
		}
		annotations[static.CertificateAnnotationKey] = string(c.pem)
		annotations[static.ChainAnnotationKey] = string(chain)
	}
	if entry == nil {
		return nil
	}
	proof, err := json.Marshal(bundle.EntryToBundle(entry))
	annotations[static.BundleAnnotationKey] = string(proof)
	return err
}

// openLog connects to Rekor. It asks for the log's state, so that a wrong address shows before anything is pushed.
func openLog(ctx context.Context, address string, client *http.Client) (*rekor.Rekor, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, logError(err)
	}
	log := rekor.New(openapi.NewWithClient(u.Host, "/"+u.Path, []string{u.Scheme}, client), strfmt.Default)
	_, err = log.Tlog.GetLogInfo(tlog.NewGetLogInfoParamsWithContext(ctx))
	return log, logError(err)
}

func logError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the transparency log failed: %w; check signing.rekor", err)
}
