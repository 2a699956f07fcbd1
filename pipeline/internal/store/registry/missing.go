package registry

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// A proxy that has lost its route to a mirror answers 404, and what seems missing there may be overwritten or left out.
// So a 404 that is not in a registry's form is bare, and must come again before it is believed.
const bareAnswersToBelieve = 3

// question is a kind of read, to which a host says "not there" in one form.
type question struct{ method, endpoint string }

// questionOf reports false for a request whose 404 gives nothing up. That of a blob's HEAD costs only an upload.
func questionOf(r *request) (question, bool) {
	q := question{r.method, path.Base(path.Dir(r.path))}
	switch q {
	case question{http.MethodHead, "manifests"}, question{http.MethodGet, "manifests"},
		question{http.MethodGet, "blobs"}, question{http.MethodGet, "referrers"}:
		return q, r.toMirror
	}
	return q, false
}

// isBare is false after a redirect, where a storage service answers in its own form.
func isBare(response *http.Response, failure *store.Error) bool {
	isJSON := failure.Code != "" || strings.Contains(response.Header.Get("Content-Type"), "json")
	isRegistry := response.Header.Get("Docker-Distribution-Api-Version") != ""
	return !isJSON && !isRegistry && response.Request.Response == nil
}

// confirmMissing gives a 404 back if it can be believed, and otherwise an error that has the request sent again.
func (h *host) confirmMissing(ctx context.Context, r *request, response *http.Response, failure *store.Error) error {
	q, matters := questionOf(r)
	if !matters {
		return failure
	}
	if !isBare(response, failure) {
		h.answersBare.Store(q, false)
		return failure
	}
	if always, _ := h.answersBare.Load(q); always == true {
		return failure
	}
	r.bareAnswers++
	if r.bareAnswers < bareAnswersToBelieve {
		return noRouteError()
	}
	if err := h.checkRoute(ctx, r); err != nil {
		r.bareAnswers = 0
		return err
	}
	// A host that has no other form, such as one behind a proxy's own error pages, is not doubted each time.
	h.answersBare.LoadOrStore(q, true)
	return failure
}

func noRouteError() error {
	return &store.Error{
		Message: "a proxy answers 404 in the registry's place; check its route to the registry", Transient: true,
	}
}

// checkRoute asks for /v2/ again, if that was there at first. It signs in, since the proxy may be who asks for that.
func (h *host) checkRoute(ctx context.Context, beside *request) error {
	if !h.servesBase.Load() {
		return nil
	}
	err := h.callOnce(ctx, &request{
		method: http.MethodGet, accept: []int{http.StatusOK}, slots: beside.slots, streak: &streak{},
		repository: beside.repository, scopes: beside.scopes, mayWrite: beside.mayWrite,
	}, nil)
	if errors.Is(err, store.ErrNotFound) {
		return noRouteError()
	}
	if e := store.AsError(err); e != nil && !e.Transient {
		return nil // some registries refuse /v2/ to a repository's token
	}
	return err
}
