package registry

import (
	"context"
	"net/http"
	"path"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// A proxy that has lost its route to a registry answers 404, and what is missing may be overwritten, left out or
// deleted from under. So a 404 that is not in a registry's form is bare, and must come again before it is believed.
const bareAnswersToBelieve = 3

// question is a kind of read, to which a host says "not there" in one form.
type question struct{ method, endpoint string }

// questionOf reports false for a request whose 404 does not mean that content is missing.
func questionOf(r *request) (question, bool) {
	q := question{r.method, path.Base(path.Dir(r.path))}
	isRead := q.method == http.MethodGet || q.method == http.MethodHead
	return q, isRead && (q.endpoint == "manifests" || q.endpoint == "blobs" || q.endpoint == "referrers")
}

// isBare is false after a redirect, where a storage service answers in its own form.
func isBare(response *http.Response, failure *store.Error) bool {
	isJSON := failure.Code != "" || strings.Contains(response.Header.Get("Content-Type"), "json")
	isRegistry := response.Header.Get("Docker-Distribution-Api-Version") != ""
	return !isJSON && !isRegistry && response.Request.Response == nil
}

// confirmMissing gives a 404 back if it can be believed, and otherwise an error that has the request sent again.
func (h *host) confirmMissing(ctx context.Context, r *request, response *http.Response, failure *store.Error) error {
	q, isAboutContent := questionOf(r)
	if !isAboutContent {
		return failure
	}
	if !isBare(response, failure) {
		h.answersBare.Store(q, false)
		return failure
	}
	if always, _ := h.answersBare.Load(q); always == true {
		return failure
	}
	routed, err := h.isStillRouted(ctx, r)
	if err != nil {
		return err
	}
	if routed {
		r.bareAnswers++
	}
	if r.bareAnswers < bareAnswersToBelieve {
		return &store.Error{
			Message: "a proxy answers 404 in the registry's place; check its route to the registry", Transient: true,
		}
	}
	// A host that has no other form, such as a server of plain files, is not doubted each time.
	h.answersBare.LoadOrStore(q, true)
	return failure
}

// isStillRouted asks for /v2/ again, if that was there at first.
func (h *host) isStillRouted(ctx context.Context, r *request) (bool, error) {
	if !h.servesBase.Load() {
		return true, nil
	}
	release, err := sched.AcquireAll(ctx, r.slots, 0)
	defer release()
	if err != nil {
		return false, err
	}
	response, err := h.exchange(ctx, &request{method: http.MethodGet, url: h.base}, nil, "")
	if err != nil {
		return false, err
	}
	defer discard(response)
	return response.StatusCode != http.StatusNotFound && !transientStatus(response.StatusCode), nil
}
