package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fixarch/fixarch/pipeline/config"
)

const defaultConcurrency = 64

// host is one registry: its connections, its limit and its way of signing in.
type host struct {
	pool     *Pool
	settings config.Registry
	address  string
	client   *http.Client
	limiter  *limiter
	auth     *authorizer

	reached atomic.Bool

	handshake sync.Mutex
	base      *url.URL
	// unreachable is kept so that a dead host costs one wait, not one for each image.
	unreachable error
}

func newHost(pool *Pool, settings config.Registry) *host {
	h := &host{pool: pool, settings: settings, address: settings.Host, limiter: newLimiter(cmp.Or(settings.Concurrency, defaultConcurrency))}
	if h.address == "docker.io" {
		h.address = "registry-1.docker.io"
	}
	h.client = &http.Client{Transport: hostTransport{pool.transports, settings.Host, h.address}, CheckRedirect: h.checkRedirect}
	h.auth = &authorizer{host: h, grants: map[string]*grant{}}
	return h
}

// mayBePlain reports whether a URL is safe for credentials or marked as if it were.
func (h *host) mayBePlain(u *url.URL) bool {
	return u.Scheme == "https" || isLoopback(u.Host) || h.pool.settings(u.Host).PlainHTTP ||
		h.settings.PlainHTTP && u.Hostname() == hostname(h.address)
}

var errRedirect = errors.New("refused a redirect")

func (h *host) checkRedirect(next *http.Request, via []*http.Request) error {
	origin := via[0]
	if len(via) > 10 {
		return fmt.Errorf("%w: there were more than 10 in a row", errRedirect)
	}
	next.Header.Del("Referer")
	if sameOrigin(next.URL, origin.URL) {
		return nil
	}
	next.Header.Del("Authorization")
	// A blob is checked against its digest, so it may come over any link.
	blobRead := origin.Body == nil && strings.Contains(origin.URL.Path, "/blobs/sha")
	switch {
	case origin.Method == http.MethodPost && origin.Body != nil:
		return fmt.Errorf("%w that would send credentials to %s", errRedirect, next.URL.Host)
	case !blobRead && !h.mayBePlain(next.URL):
		return fmt.Errorf("%w to plain HTTP at %s: mark that host `plain-http: true` to allow it", errRedirect, next.URL.Host)
	}
	return nil
}

// connect finds the scheme and the challenge, once.
func (h *host) connect(ctx context.Context) (*url.URL, error) {
	h.handshake.Lock()
	defer h.handshake.Unlock()
	if h.base != nil || h.unreachable != nil {
		return h.base, h.unreachable
	}
	base := &url.URL{Scheme: "https", Host: h.address, Path: "/v2/"}
	guessed := isLoopback(h.address) && !h.settings.PlainHTTP && h.pool.transports.own[h.settings.Host] == nil
	if guessed || h.settings.PlainHTTP {
		base.Scheme = "http"
	}
	err := h.retry(ctx, func() error {
		err := h.ping(ctx, base)
		// A TLS server answers plain HTTP with 400, or hangs up.
		if e := asError(err); guessed && e != nil && !e.unreachable && (e.Status == http.StatusBadRequest || e.Status == 0) {
			secure := &url.URL{Scheme: "https", Host: base.Host, Path: base.Path}
			if secureErr := h.ping(ctx, secure); secureErr == nil || !errors.Is(secureErr, http.ErrSchemeMismatch) {
				if err = secureErr; err == nil {
					base = secure
				}
			}
		}
		return err
	})
	if err == nil {
		h.base = base
	} else if ctx.Err() == nil {
		h.unreachable = err
	}
	return h.base, err
}

func (h *host) ping(ctx context.Context, base *url.URL) error {
	response, err := h.exchange(ctx, &request{method: http.MethodGet, url: base}, nil, "")
	if err != nil {
		return err
	}
	defer discard(response)
	if response.StatusCode == http.StatusBadRequest || transientStatus(response.StatusCode) {
		return statusError(response)
	}
	h.auth.learn(response, base)
	return nil
}

// request is one call to a registry.
type request struct {
	method string
	// path follows /v2/. url, if set, is used instead.
	path   string
	url    *url.URL
	header http.Header
	// body is opened anew for each attempt.
	body Opener
	size int64
	// repository picks the credentials, and scopes the token.
	repository string
	scopes     []string
	accept     []int
	// held means that the caller has a slot of the limiter already.
	held bool
}

// FromBytes opens data in memory.
func FromBytes(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// call sends a request until it succeeds or fails for good, and hands each
// accepted response to read, so that a body that breaks off is fetched again.
func (h *host) call(ctx context.Context, r *request, read func(*http.Response) error) error {
	return h.retry(ctx, func() error { return h.callOnce(ctx, r, read) })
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
	base, err := h.connect(ctx)
	if err != nil {
		return nil, final{err}
	}
	if r.url == nil {
		if r.url, err = base.Parse("./" + r.path); err != nil {
			return nil, err
		}
	}
	for renewed := false; ; renewed = true {
		response, used, err := h.sendAuthorized(ctx, r, base)
		if err != nil {
			return nil, err
		}
		if slices.Contains(r.accept, response.StatusCode) {
			h.limiter.succeeded()
			return response, nil
		}
		challenged := response.StatusCode == http.StatusUnauthorized && h.auth.learn(response, base)
		failure := statusError(response)
		discard(response)
		// Some registries answer an expired password with 403.
		if challenged || response.StatusCode == http.StatusForbidden && strings.Contains(failure.Message, "expired") {
			if h.auth.reject(r, used); !renewed {
				continue
			}
		}
		return nil, failure
	}
}

func (h *host) sendAuthorized(ctx context.Context, r *request, base *url.URL) (_ *http.Response, authorization string, err error) {
	// The body comes before the slot: it may have to wait for a download from this same host.
	var body io.ReadCloser
	if r.body != nil {
		if body, err = r.body(); err != nil {
			return nil, "", final{err}
		}
	}
	release := func() {}
	if !r.held {
		release, err = h.limiter.acquire(ctx)
	}
	if err == nil && sameOrigin(r.url, base) {
		if authorization, err = h.auth.header(ctx, r); err != nil {
			release()
		}
	}
	if err != nil {
		if body != nil {
			_ = body.Close()
		}
		return nil, "", err
	}
	response, err := h.exchange(ctx, r, body, authorization)
	if err != nil {
		release()
		return nil, "", err
	}
	response.Body = &closeHook{response.Body, release}
	return response, authorization, nil
}

// exchange is one HTTP round trip under a watchdog.
func (h *host) exchange(ctx context.Context, r *request, body io.ReadCloser, authorization string) (*http.Response, error) {
	watch := newWatchdog(ctx, h.pool.options.StallTimeout)
	out := (&http.Request{Method: r.method, URL: r.url, Header: http.Header{"User-Agent": {"fixarch"}}}).WithContext(watch.ctx)
	for name, values := range r.header {
		out.Header[name] = values
	}
	if authorization != "" {
		out.Header.Set("Authorization", authorization)
	}
	if body != nil && r.size == 0 {
		_ = body.Close()
	} else if body != nil {
		out.Body, out.ContentLength = watch.upload(body, r.size), r.size
		out.GetBody = func() (io.ReadCloser, error) {
			again, err := r.body()
			return watch.upload(again, r.size), err
		}
	}
	response, err := h.client.Do(out)
	if err != nil {
		defer watch.stop()
		return nil, networkError(watch.ctx, err)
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
