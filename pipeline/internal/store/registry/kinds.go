package registry

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// refusedKind is a registry's refusal of a manifest for what it is, which no other login would change.
type refusedKind struct {
	error
	attestation bool
}

func (r refusedKind) Unwrap() error { return r.error }

func (r refusedKind) Is(target error) bool { return r.attestation && target == store.ErrNoAttestations }

func (r refusedKind) advice() string {
	if r.attestation {
		return "the registry seems to refuse BuildKit's attestations: set `attestations: false` where the image is " +
			"published, which changes its digest, and so leaves out neither an unchanged copy's nor an original's"
	}
	return "the registry seems to refuse referrers of this kind: set `attachments: false` if it is upstream's, " +
		"or take `bundle` out of `signing.formats`"
}

var (
	// otherCause matches refusals that would meet any manifest, and aboutKind a 403 that names the manifest's form.
	otherCause = regexp.MustCompile(`(?i)quota|expired|NAME_|BLOB_UNKNOWN|DIGEST_INVALID`)
	aboutKind  = regexp.MustCompile(`(?i)manifest class|media ?type|application/vnd\.|unknown/unknown`)
)

// markRefusedKind recognises the refusal of a manifest that only some registries take. Alibaba's says DENIED.
func markRefusedKind(err error, m store.Manifest) error {
	e := store.AsError(err)
	if !store.Refused(err) || e.LoginRefused || errors.As(err, new(refusedURLs)) ||
		otherCause.MatchString(e.Code+e.Message) || immutableWords.MatchString(e.Code+e.Message) {
		return err
	}
	var body struct {
		ocispec.Manifest
		Manifests []ocispec.Descriptor `json:"manifests"`
	}
	if json.Unmarshal(m.Raw, &body) != nil {
		return err
	}
	invalid := aboutKind.MatchString(e.Message) || slices.Contains([]int{
		http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusUnsupportedMediaType,
		http.StatusUnprocessableEntity,
	}, e.Status)
	switch {
	// An attestation's blobs have gone up just before, so a bare 403 is hardly about the account.
	case isBuildAttestation(body.Manifest) && (invalid || e.Status == http.StatusForbidden),
		invalid && slices.ContainsFunc(body.Manifests, store.IsAttestationEntry):
		return refusedKind{err, true}
	case invalid && body.Subject != nil:
		return refusedKind{err, false}
	}
	return err
}

// isBuildAttestation knows both of BuildKit's forms. The older one has no subject.
func isBuildAttestation(m ocispec.Manifest) bool {
	return m.ArtifactType == store.DockerAttestation ||
		m.Subject == nil && len(m.Layers) > 0 && m.Layers[0].MediaType == "application/vnd.in-toto+json"
}
