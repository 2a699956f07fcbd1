package attach

import (
	"cmp"
	"slices"
	"strings"
)

// Kind is what an attachment is, in a person's word.
type Kind string

// The kinds.
const (
	Signature   Kind = "signature"
	Attestation Kind = "attestation"
	SBOM        Kind = "SBOM"
	Other       Kind = "other attachment"
)

// Kinds lists them all.
var Kinds = []Kind{Signature, Attestation, SBOM, Other}

// Holds says what the attachment has, and how many: a .sig or an .att has one in each layer.
func (a Attachment) Holds() (kind Kind, count int) {
	switch a.Suffix {
	case Signatures:
		return Signature, len(a.Node.Layers)
	case Attestations:
		return Attestation, len(a.Node.Layers)
	case SBOMs:
		return SBOM, len(a.Node.Layers)
	}
	artifactType := cmp.Or(a.Node.ArtifactType, a.Node.ConfigBlob.MediaType)
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(artifactType, word) })
	}
	switch predicate := a.Node.Annotations[BundlePredicateKey]; {
	case IsBundle(a.Node) && (predicate == "" || predicate == signPredicate), mentions("signature", ".sig."):
		return Signature, 1
	case IsBundle(a.Node), mentions("in-toto", "dsse"):
		return Attestation, 1
	case mentions("spdx", "cyclonedx", "sbom", "syft"):
		return SBOM, 1
	}
	return Other, 1
}
