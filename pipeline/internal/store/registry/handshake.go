package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// connect finds the scheme and the challenge, once.
func (h *host) connect(ctx context.Context) (*url.URL, error) {
	h.handshake.Lock()
	defer h.handshake.Unlock()
	if h.base != nil || h.unreachable != nil {
		return h.base, h.unreachable
	}
	err := h.retry(ctx, &streak{}, func() (err error) {
		defer h.pings.Add(1)
		h.base, err = h.findBase(ctx)
		return err
	})
	if ctx.Err() == nil {
		h.unreachable = err
	}
	return h.base, err
}

// likelyBase is where the first ping goes. It guesses the scheme only on loopback. go-containerregistry would also
// fall back to plain HTTP, with credentials, for any private address.
func (h *host) likelyBase() *url.URL {
	if h.settings.PlainHTTP || loopback.Is(h.address) && h.client.transports.own[h.settings.Host] == nil {
		return h.baseOver("http")
	}
	return h.baseOver("https")
}

func (h *host) baseOver(scheme string) *url.URL {
	return &url.URL{Scheme: scheme, Host: h.address, Path: "/v2/"}
}

func (h *host) findBase(ctx context.Context) (*url.URL, error) {
	likely := h.likelyBase()
	base, err := h.ping(ctx, likely)
	if h.settings.PlainHTTP || likely.Scheme == "https" {
		return base, err
	}
	// A TLS server answers plain HTTP with 400, or hangs up.
	e := store.AsError(err)
	if e == nil || e.Unreachable || timedOut(e) || e.Status != http.StatusBadRequest && e.Status != 0 {
		return base, err
	}
	base, secureErr := h.ping(ctx, h.baseOver("https"))
	if errors.Is(secureErr, http.ErrSchemeMismatch) {
		return nil, err
	}
	return base, secureErr
}

func (h *host) ping(ctx context.Context, base *url.URL) (*url.URL, error) {
	response, err := h.exchange(ctx, &request{method: http.MethodGet, url: base}, nil, "")
	if err != nil {
		return nil, err
	}
	defer discard(response)
	if response.StatusCode == http.StatusBadRequest || transientStatus(response.StatusCode) {
		return nil, h.statusError(response)
	}
	h.auth.learn(response, base)
	h.servesBase.Store(response.StatusCode != http.StatusNotFound)
	return base, nil
}

// earlyLookUp is a HEAD that does not wait for the host's ping, and so has no credentials. Its answer stands if the
// ping shows that none are needed. Otherwise it has at least opened a connection for the real request.
type earlyLookUp struct {
	base *url.URL
	// done is closed once response or err is set.
	done     chan struct{}
	response *http.Response
	err      error
}

// lookUpEarly returns at once. It gives nil for any other request, past the host's limit, and once the ping has ended.
func (h *host) lookUpEarly(ctx context.Context, r request) (early *earlyLookUp, stop func()) {
	if r.method != http.MethodHead || h.pings.Load() > 0 || h.earlyLeft.Add(-1) < 0 {
		return nil, func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	early = &earlyLookUp{base: h.likelyBase(), done: make(chan struct{})}
	go func() {
		defer close(early.done)
		early.response, early.err = h.sendAnonymously(ctx, &r, early.base) //nolint:bodyclose // it is closed already
	}()
	return early, stop
}

// sendAnonymously is for a HEAD, whose answer has no body to keep open.
func (h *host) sendAnonymously(ctx context.Context, r *request, base *url.URL) (*http.Response, error) {
	release, err := sched.AcquireAll(ctx, r.slots, 0)
	defer release()
	if err != nil {
		return nil, err
	}
	if err := r.locate(base); err != nil {
		return nil, err
	}
	response, err := h.exchange(ctx, r, nil, "")
	if err != nil {
		return nil, err
	}
	discard(response)
	response.Body = http.NoBody
	return response, nil
}

// sendUnlessEarly is sendAuthorized, unless the very same request has been sent early. early may be nil.
func (h *host) sendUnlessEarly(
	ctx context.Context, r *request, base *url.URL, early *earlyLookUp,
) (response *http.Response, authorization string, err error) {
	// What a host said while its ping failed, such as a proxy's 404 or a 429, may no longer hold.
	if early != nil && h.pings.Load() == 1 && sameOrigin(early.base, base) && h.auth.challenge.Load() == nil {
		<-early.done
		return early.response, "", early.err
	}
	return h.sendAuthorized(ctx, r, base)
}
