package fake

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// With no hook, a Registry deletes as Distribution 3 does: a tag alone, or a digest with its tags. The hooks for
// Harbor and Quay follow those projects' source, and were not compared with a running one.

// AsDistribution2 deletes only by digest, as Distribution 2.8 does.
func (*Registry) AsDistribution2() rig.Hook {
	return On(`^DELETE .*/manifests/[^:]*$`, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusBadRequest, "DIGEST_INVALID", "provided digest did not match uploaded content")
	})
}

// AsHarbor deletes only by digest. A manifest takes its signatures with it, and an index those of its children
// that have no tag and no other parent.
func (r *Registry) AsHarbor() rig.Hook {
	return Chain(r.AsDistribution2(), r.afterDelete(r.deleteBelow))
}

func (r *Registry) deleteBelow(repository string, before Contents, deleted digest.Digest) {
	for d, links := range before.Manifests {
		if links.Subject.Digest == deleted || d == before.Tags[attachmentTag(deleted, ".sig")] {
			r.Call(http.MethodDelete, repository+"/manifests/"+d.String(), "", nil)
		}
	}
	for _, child := range before.Manifests[deleted].Manifests {
		now := r.Contents(repository)
		if now.Manifests[child.Digest] != nil && now.tagsOf(child.Digest) == nil && !now.hasParent(child.Digest) {
			r.Delete(repository + "/manifests/" + child.Digest.String())
			r.deleteBelow(repository, now, child.Digest)
		}
	}
}

func (c Contents) hasParent(d digest.Digest) bool {
	for _, links := range c.Manifests {
		if slices.ContainsFunc(links.Manifests, func(child ocispec.Descriptor) bool { return child.Digest == d }) {
			return true
		}
	}
	return false
}

// AsQuay has a token service that refuses the action "delete", and deletes with "push". A digest's .sig and .att
// go with its last tag, even if an index still names it.
func (r *Registry) AsQuay() rig.Hook {
	return Chain(quayTokens, r.afterDelete(func(repository string, before Contents, d digest.Digest) {
		if before.tagsOf(d) != nil && r.Contents(repository).tagsOf(d) == nil {
			for _, kind := range []string{".sig", ".att"} {
				r.Call(http.MethodDelete, repository+"/manifests/"+attachmentTag(d, kind), "", nil)
			}
		}
	}))
}

func quayTokens(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	asksToDelete := func(scope string) bool { return strings.Contains(scope[strings.LastIndex(scope, ":")+1:], "delete") }
	switch {
	case r.URL.Path == "/token" && slices.ContainsFunc(r.URL.Query()["scope"], asksToDelete):
		refuse(w, http.StatusBadRequest, "INVALID_REQUEST", "Unable to decode repository and actions")
	case r.URL.Path == "/token":
		_, _ = w.Write([]byte(`{"token":"quay-token"}`))
	case r.Header.Get("Authorization") == "":
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="quay"`)
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED", "access to the requested resource is not authorized")
	default:
		registry.ServeHTTP(w, r)
	}
}

func attachmentTag(subject digest.Digest, kind string) string {
	return "sha256-" + subject.Encoded() + kind
}

// afterDelete tells of each manifest that was deleted or lost a tag, before the client hears of it.
func (r *Registry) afterDelete(then func(repository string, before Contents, d digest.Digest)) rig.Hook {
	return On(`^DELETE .*/manifests/`, func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		repository, ref, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/v2/"), "/manifests/")
		r.deleting.Lock()
		defer r.deleting.Unlock()
		before, answer := r.Contents(repository), httptest.NewRecorder()
		registry.ServeHTTP(answer, request)
		d, isTag := before.Tags[ref]
		if !isTag {
			d = digest.Digest(ref)
		}
		if answer.Code == http.StatusAccepted {
			then(repository, before, d)
		}
		Relay(w, answer)
	})
}

// CollectGarbage removes every manifest and blob that no tag leads to.
func (r *Registry) CollectGarbage() {
	for _, repository := range r.Repositories() {
		c := r.Contents(repository)
		reached := c.Reached()
		for d, links := range c.Manifests {
			if !reached[d] {
				r.Delete(repository + "/manifests/" + d.String())
				continue
			}
			for _, blob := range links.Blobs() {
				delete(c.Blobs, blob)
			}
		}
		for blob := range c.Blobs {
			r.Delete(repository + "/blobs/" + blob.String())
		}
	}
}
