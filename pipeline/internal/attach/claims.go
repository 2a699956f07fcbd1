// Package attach stores and finds what hangs on a digest: signatures,
// attestations and SBOMs, under digest tags or as referrers. It writes the
// claims; signers and verifiers do the cryptography.
package attach

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// The media types of signed layers.
const (
	simpleSigningType = "application/vnd.dev.cosign.simplesigning.v1+json"
	envelopeType      = "application/vnd.dsse.envelope.v1+json"
	bundleType        = "application/vnd.dev.sigstore.bundle.v0.3+json"
	anyBundleType     = "application/vnd.dev.sigstore.bundle"
)

const (
	signPredicate   = "https://sigstore.dev/cosign/sign/v1"
	repairPredicate = "https://github.com/fixarch/fixarch/repair/v1"
	signatureKind   = "cosign container image signature"
)

// Verifier checks a layer whose Data is filled in, and returns what was signed.
type Verifier interface {
	Verify(ctx context.Context, subject digest.Digest, layer ocispec.Descriptor) (payload []byte, err error)
}

// Signer also makes such layers.
type Signer interface {
	Verifier
	Sign(ctx context.Context, mediaType string, payload []byte) (ocispec.Descriptor, error)
}

// simpleSigning is the payload of a .sig layer. podman refuses any other key.
type simpleSigning struct {
	Critical struct {
		Identity struct {
			Reference string `json:"docker-reference"`
		} `json:"identity"`
		Image struct {
			Digest digest.Digest `json:"docker-manifest-digest"`
		} `json:"image"`
		Type string `json:"type"`
	} `json:"critical"`
	Optional json.RawMessage `json:"optional"`
}

// signedName gives the same bytes every time, so a layer's digest shows what it claims.
func signedName(identity string, subject digest.Digest) []byte {
	var claim simpleSigning
	claim.Critical.Identity.Reference, claim.Critical.Image.Digest, claim.Critical.Type = identity, subject, signatureKind
	return encode(claim)
}

// nameIn gives the identity under which a payload vouches for the subject.
func nameIn(payload []byte, subject digest.Digest) (identity string, ok bool) {
	var claim simpleSigning
	ok = json.Unmarshal(payload, &claim) == nil && claim.Critical.Image.Digest == subject && claim.Critical.Type == signatureKind
	return claim.Critical.Identity.Reference, ok
}

// statement is an in-toto statement.
type statement struct {
	Type          string          `json:"_type"`
	Subject       []resource      `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

type resource struct {
	Name   string                      `json:"name,omitempty"`
	Digest map[digest.Algorithm]string `json:"digest"`
}

func newStatement(name string, subject digest.Digest, predicateType string, predicate json.RawMessage) statement {
	return statement{
		Type: "https://in-toto.io/Statement/v1", PredicateType: predicateType, Predicate: predicate,
		Subject: []resource{{name, map[digest.Algorithm]string{subject.Algorithm(): subject.Encoded()}}},
	}
}

func signStatement(subject digest.Digest) statement {
	return newStatement("", subject, signPredicate, json.RawMessage("{}"))
}

// saidBy reports whether a signed payload makes the same claim. Two repairs
// from the same source digests count as one, however their findings are worded.
func (s statement) saidBy(payload []byte, subject digest.Digest) bool {
	var other statement
	return json.Unmarshal(payload, &other) == nil && other.PredicateType == s.PredicateType &&
		slices.ContainsFunc(other.Subject, func(r resource) bool { return r.Digest[subject.Algorithm()] == subject.Encoded() }) &&
		slices.Equal(sourcesOf(other), sourcesOf(s))
}

type sourceDigest struct{ Digest digest.Digest }

func sourcesOf(s statement) []sourceDigest {
	var predicate struct{ Sources []sourceDigest }
	_ = json.Unmarshal(s.Predicate, &predicate) // other predicates have no sources
	return predicate.Sources
}

func encode[T simpleSigning | statement | ocispec.Manifest | ocispec.Index | ocispec.Image](value T) []byte {
	data, _ := json.Marshal(value) //nolint:errchkjson // these types always encode
	return data
}
