package registry

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// request is one call to a registry.
type request struct {
	method string
	// path follows /v2/. url, if set, is used instead.
	path   string
	url    *url.URL
	header http.Header
	// body is opened anew for each attempt.
	body store.Opener
	size int64
	// commits is the size of the chunks that the request makes a blob of.
	commits int64
	// repository picks the credentials, and scopes the token. Only with mayWrite can a challenge add a scope
	// that writes.
	repository string
	scopes     []string
	mayWrite   bool
	// toMirror is false for a source, where a cache's 404 must quickly lead on to the next endpoint.
	toMirror bool
	// accept has the statuses that mean success.
	accept []int
	// blob is the one that is asked for, if any.
	blob *ocispec.Descriptor
	// slots are the limiters that the request waits for, in order.
	slots []*sched.Limiter
	// streak has the failures of the request, and of those that it is tried again with.
	streak *streak
	// sentAt is when the last attempt left.
	sentAt time.Time
	// bareAnswers counts the bare 404s since the registry was last out of reach.
	bareAnswers int
}

// locate gives the request its url, if it has only a path.
func (r *request) locate(base *url.URL) (err error) {
	if r.url == nil {
		r.url, err = base.Parse("./" + r.path)
	}
	return err
}

// call sends a request until it succeeds or fails for good, and hands each
// accepted response to read, so that a body that breaks off is fetched again.
func (h *host) call(ctx context.Context, r *request, read func(*http.Response) error) error {
	r.streak = h.outages.others.streak(r.repository)
	return h.retry(ctx, r.streak, func() error { return h.callOnce(ctx, r, read) })
}

func (h *host) callOnce(ctx context.Context, r *request, read func(*http.Response) error) error {
	response, err := h.send(ctx, r)
	if err != nil {
		return err
	}
	defer discard(response)
	if read == nil {
		return nil
	}
	return read(response)
}

// send makes one attempt, and a second with fresh credentials if it is challenged.
func (h *host) send(ctx context.Context, r *request) (*http.Response, error) {
	early, stopEarly := h.lookUpEarly(ctx, *r)
	defer stopEarly()
	base, err := h.connect(ctx)
	if err != nil {
		return nil, permanent{err}
	}
	if err := r.locate(base); err != nil {
		return nil, err
	}
	for renewed := false; ; renewed = true {
		response, used, err := h.sendUnlessEarly(ctx, r, base, early)
		if err != nil {
			return nil, err
		}
		early = nil
		if isWebPage(response, r.blob) {
			_ = response.Body.Close()
			return nil, webPageError(response)
		}
		if slices.Contains(r.accept, response.StatusCode) {
			h.limiter.Succeeded()
			return response, nil
		}
		failure := h.statusError(response)
		discard(response)
		if failure.Status == http.StatusNotFound {
			return nil, h.confirmMissing(ctx, r, response, failure)
		}
		if !h.renewAfter(failure, response, r, used) || renewed {
			return nil, failure
		}
	}
}

// renewAfter drops the credentials that a failure was about, and reports whether there were such.
func (h *host) renewAfter(failure *store.Error, response *http.Response, r *request, used string) bool {
	if isExpired(failure) {
		failure.LoginRefused = true
		h.auth.reject(r, used, nil)
		return true
	}
	if failure.Status != http.StatusUnauthorized {
		return false
	}
	challenge := h.auth.learn(response, h.base)
	if challenge == nil {
		return false
	}
	failure.LoginRefused = !isBearer(challenge)
	h.auth.reject(r, used, challenge)
	return true
}

func (h *host) sendAuthorized(
	ctx context.Context, r *request, base *url.URL,
) (response *http.Response, authorization string, err error) {
	// The body comes before the slots: it may have to wait for a download from this same host.
	body := io.ReadCloser(http.NoBody)
	if r.body != nil {
		body, err = r.body()
	}
	if err != nil {
		return nil, "", permanent{err}
	}
	store.YieldIf(body, h.isCrowded)
	release, authorization, err := h.admit(ctx, r, base)
	if err != nil {
		release()
		_ = body.Close()
		return nil, "", err
	}
	r.sentAt = time.Now()
	response, err = h.exchange(ctx, r, body, authorization)
	if err != nil {
		release()
		return nil, "", err
	}
	response.Body = &closeHook{response.Body, release}
	return response, authorization, nil
}

// admit waits for a request's slots and its token. release is due even after an error.
func (h *host) admit(ctx context.Context, r *request, base *url.URL) (release func(), authorization string, err error) {
	release, err = sched.AcquireAll(ctx, r.slots, h.rankOf(r))
	if err := cmp.Or(err, r.streak.givenUp()); err != nil || !sameOrigin(r.url, base) {
		return release, "", err
	}
	authorization, err = h.auth.header(ctx, r)
	return release, authorization, err
}

// exchange is one HTTP request, with its redirects, under a watchdog.
func (h *host) exchange(
	ctx context.Context, r *request, body io.ReadCloser, authorization string,
) (*http.Response, error) {
	watch := h.newWatchdog(ctx)
	out := &http.Request{Method: r.method, URL: r.url, Header: http.Header{"User-Agent": {"fixarch"}}}
	maps.Copy(out.Header, r.header)
	if authorization != "" {
		out.Header.Set("Authorization", authorization)
	}
	if r.size > 0 {
		out.Body, out.ContentLength = &watchedUpload{body, watch, r.size}, r.size
		out.GetBody = func() (io.ReadCloser, error) {
			again, err := r.body()
			return &watchedUpload{again, watch, r.size}, err
		}
	} else if body != nil {
		_ = body.Close()
	}
	if r.commits > 0 {
		watch.timer.Reset(watch.timeout + commitTime(r.commits))
	}
	response, err := h.http.Do(out.WithContext(watch.ctx))
	if err != nil {
		defer watch.stop()
		failure := networkError(watch.ctx, err)
		if e := store.AsError(failure); e != nil && !isPermanent(failure) {
			e.Message = h.client.secrets.redact(e.Message)
		}
		return nil, failure
	}
	h.reached.Store(true)
	response.Body = watch.body(response.Body)
	return response, nil
}

// discard reads a little of what is left, so that the connection can be used again.
func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, 8<<10)
	_ = response.Body.Close()
}

type closeHook struct {
	io.ReadCloser
	after func()
}

func (c *closeHook) Close() error {
	defer c.after()
	return c.ReadCloser.Close()
}
