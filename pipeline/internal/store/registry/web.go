package registry

import (
	"errors"
	"fmt"
	"net/http"
)

// Downloads is a client for release pages and signing services. It uses the proxy, each host's certificates and
// the same retries, and none of the registries' credentials.
func (c *Client) Downloads() *http.Client {
	return &http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return c.host(r.URL.Host).fetch(r)
	})}
}

// fetch retries a request like one to a registry. A password in its URL has become a header by now.
func (h *host) fetch(r *http.Request) (response *http.Response, err error) {
	r = r.Clone(r.Context())
	if r.Response != nil && !sameOrigin(r.URL, firstOf(r).URL) {
		r.Header.Del("Authorization")
		r.Header.Del("Referer")
	}
	if r.Header.Get("Authorization") != "" && !h.mayBePlain(r.URL) {
		return nil, errPlainCredentials(r.URL.Host)
	}
	_, password, _ := r.BasicAuth()
	h.client.secrets.add(password)
	err = h.retry(r.Context(), &streak{}, func() error {
		watch := h.newWatchdog(r.Context())
		attempt := r.Clone(watch.ctx)
		if r.GetBody != nil {
			attempt.Body, _ = r.GetBody() // bodies in memory always open
		}
		response, err = h.http.Transport.RoundTrip(attempt) //nolint:bodyclose // it is returned
		if err != nil {
			defer watch.stop()
			return networkError(watch.ctx, err)
		}
		h.reached.Store(true)
		response.Body = watch.body(response.Body)
		if transientStatus(response.StatusCode) {
			return errors.Join(h.statusError(response), response.Body.Close())
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.URL.Host, err)
	}
	// The server's own words for a status may quote the signed request.
	response.Status = fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	return response, nil
}

// firstOf gives the request that a chain of redirects began with.
func firstOf(r *http.Request) *http.Request {
	for r.Response != nil {
		r = r.Response.Request
	}
	return r
}
