package fake

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// BlockingUnsigned is Harbor's rule against unsigned images, as its source has it. Of the manifests that exist, it
// serves only a .sig, and one that has a .sig.
func (r *Registry) BlockingUnsigned() rig.Hook {
	return On(`^(GET|HEAD) .*/manifests/`, func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		repository, ref, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
		c := r.Contents(repository)
		d, isTag := c.Tags[ref]
		if !isTag {
			d = digest.Digest(ref)
		}
		isSignature := strings.HasSuffix(strings.Join(c.tagsOf(d), " "), ".sig")
		if c.Manifests[d] != nil && !isSignature && c.Tags[attachmentTag(d, ".sig")] == "" {
			refuse(w, http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION", "The image is not signed by cosign.")
			return
		}
		registry.ServeHTTP(w, request)
	})
}

// RefusingAttestations denies BuildKit's attestation manifests, in the words that users of Alibaba's registry report.
func RefusingAttestations() rig.Hook {
	return On(`^PUT .*/manifests/`, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		switch body, ok := readBody(w, r); {
		case !ok:
		case bytes.Contains(body, []byte("application/vnd.in-toto+json")):
			refuse(w, http.StatusForbidden, "DENIED", "unknown manifest class for application/vnd.oci.empty.v1+json")
		default:
			registry.ServeHTTP(w, r)
		}
	})
}

// LimitingBodies answers as nginx does to a request that is larger than a limit.
func LimitingBodies(limit int64) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.ContentLength > limit {
			http.Error(w, "<html>413 Request Entity Too Large</html>", http.StatusRequestEntityTooLarge)
			return
		}
		registry.ServeHTTP(w, r)
	}
}
