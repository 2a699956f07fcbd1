// Package attach finds and checks what is attached to a digest: signatures,
// attestations and SBOMs, under digest tags or as referrers. It makes the
// payloads; signers and verifiers do the cryptography, and apply stores the result.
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
	SimpleSigningType = "application/vnd.dev.cosign.simplesigning.v1+json"
	EnvelopeType      = "application/vnd.dsse.envelope.v1+json"
	BundleType        = "application/vnd.dev.sigstore.bundle.v0.3+json"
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

// SignedName gives the same bytes every time, so a layer's digest shows what it signs.
func SignedName(identity string, subject digest.Digest) []byte {
	var payload simpleSigning
	payload.Critical.Identity.Reference = identity
	payload.Critical.Image.Digest = subject
	payload.Critical.Type = signatureKind
	return Encode(payload)
}

// SignedNameDigest is that of a .sig layer which signs the identity, with whichever key.
func SignedNameDigest(identity string, subject digest.Digest) digest.Digest {
	return digest.FromBytes(SignedName(identity, subject))
}

// nameIn gives the identity under which a payload vouches for the subject.
func nameIn(signed []byte, subject digest.Digest) (identity string, ok bool) {
	var payload simpleSigning
	ok = json.Unmarshal(signed, &payload) == nil &&
		payload.Critical.Image.Digest == subject && payload.Critical.Type == signatureKind
	return payload.Critical.Identity.Reference, ok
}

// Statement is an in-toto statement.
type Statement struct {
	Type          string          `json:"_type"`
	Subject       []resource      `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

type resource struct {
	Name   string                      `json:"name,omitempty"`
	Digest map[digest.Algorithm]string `json:"digest"`
}

func newStatement(name string, subject digest.Digest, predicateType string, predicate json.RawMessage) Statement {
	return Statement{
		Type: "https://in-toto.io/Statement/v1", PredicateType: predicateType, Predicate: predicate,
		Subject: []resource{{name, map[digest.Algorithm]string{subject.Algorithm(): subject.Encoded()}}},
	}
}

// SignStatement is what a bundle signs in place of a name.
func SignStatement(subject digest.Digest) Statement {
	return newStatement("", subject, signPredicate, json.RawMessage("{}"))
}

// RepairStatement attests how a digest was made from its sources.
func RepairStatement(repository string, subject digest.Digest, predicate json.RawMessage) Statement {
	return newStatement(repository, subject, repairPredicate, predicate)
}

// SameSources reports whether two statements name the same source digests.
func (s Statement) SameSources(other Statement) bool {
	return slices.Equal(sourcesOf(s), sourcesOf(other))
}

// saidBy reports whether a signed payload says the same. Two repairs
// from the same source digests count as one, however their findings are worded.
func (s Statement) saidBy(payload []byte, subject digest.Digest) bool {
	var other Statement
	return json.Unmarshal(payload, &other) == nil && other.PredicateType == s.PredicateType &&
		other.isAbout(subject) && s.SameSources(other)
}

func (s Statement) isAbout(subject digest.Digest) bool {
	isSubject := func(r resource) bool { return r.Digest[subject.Algorithm()] == subject.Encoded() }
	return slices.ContainsFunc(s.Subject, isSubject)
}

type sourceDigest struct{ Digest digest.Digest }

func sourcesOf(s Statement) []sourceDigest {
	var predicate struct{ Sources []sourceDigest }
	_ = json.Unmarshal(s.Predicate, &predicate) // other predicates have no sources
	return predicate.Sources
}

// Encode is json.Marshal for the types that cannot fail it.
func Encode[T simpleSigning | Statement | ocispec.Manifest | ocispec.Index | ocispec.Image](value T) []byte {
	data, _ := json.Marshal(value) //nolint:errchkjson // these types always encode
	return data
}
