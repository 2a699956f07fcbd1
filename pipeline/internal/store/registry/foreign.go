package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// WithURLs reads a repository, and a layer that it does not give from the first of the layer's urls that does.
func (c *Client) WithURLs(from store.Reader) store.Reader {
	if _, already := from.(*withURLs); already {
		return from
	}
	return &withURLs{from, c}
}

type withURLs struct {
	store.Reader
	client *Client
}

func (w *withURLs) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	has, err := w.Reader.HasBlob(ctx, blob)
	if has || len(blob.URLs) == 0 {
		return has, err
	}
	body, err := w.open(ctx, blob)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, body.Close()
}

func (w *withURLs) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	body, err := w.Reader.Blob(ctx, blob)
	if err == nil || len(blob.URLs) == 0 {
		return body, err
	}
	return w.open(ctx, blob)
}

func (w *withURLs) open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	const maxURLs = 8
	var failures []error
	for _, address := range blob.URLs[:min(len(blob.URLs), maxURLs)] {
		d := &webDownload{get: func(offset int64) (io.ReadCloser, error) { return w.client.get(ctx, address, offset) }}
		body, err := d.get(0)
		if err == nil {
			d.ReadCloser = body
			return store.Verified(d, blob, w.Name(), nil), nil
		}
		failures = append(failures,
			fmt.Errorf("downloading the foreign layer %s from %s: %w", blob.Digest, redact.URL(address), err))
	}
	return nil, errors.Join(failures...)
}

// get asks for an address that a stranger's manifest may have chosen. So it sends no login, and at no step of a
// redirect does it use plain HTTP where a registry's request would not.
func (c *Client) get(ctx context.Context, address string, offset int64) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Scheme != "https" && request.URL.Scheme != "http" {
		return nil, errors.New("it is not an HTTP address")
	}
	request.URL.User = nil
	request.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	client := http.Client{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		host := c.host(r.URL.Host)
		if !host.mayBePlain(r.URL) {
			return nil, fmt.Errorf("%s has no TLS: to allow that, set `plain-http: true` for it under registries",
				r.URL.Host)
		}
		return host.fetch(r)
	})}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // the wrapper quotes the address with its query
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		err = &store.Error{Status: response.StatusCode}
	} else {
		err = skipTo(response, offset)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

// webDownload resumes a body that breaks, a few times.
type webDownload struct {
	io.ReadCloser
	get      func(offset int64) (io.ReadCloser, error)
	offset   int64
	failures int
}

func (d *webDownload) Read(p []byte) (int, error) {
	for {
		n, err := d.ReadCloser.Read(p)
		d.offset += int64(n)
		if n > 0 { // an error comes again with the next read
			return n, nil
		}
		d.failures++
		if err == nil || errors.Is(err, io.EOF) || d.failures >= maxAttempts {
			return 0, err
		}
		_ = d.Close()
		body, err := d.get(d.offset)
		if err != nil {
			return 0, fmt.Errorf("resuming a foreign layer's download: %w", err)
		}
		d.ReadCloser = body
	}
}

const urlsAdvice = "the manifest has a layer with urls, such as a Windows base layer, and Distribution refuses those " +
	"unless they are allowed, whether or not it holds the layer: " +
	"give its config `validation: {manifests: {urls: {allow: ['^https://']}}}`, " +
	"or leave that platform out with `platforms`"

// refusedURLs is Distribution's answer to a manifest whose layer has urls.
type refusedURLs struct{ error }

func (r refusedURLs) Unwrap() error { return r.error }

// markRefusedURLs takes that answer for the refusal that it is, though its status asks for another attempt. A real
// failure of Distribution's has a detail, and a proxy's has no code.
func markRefusedURLs(err error, m store.Manifest) error {
	e := store.AsError(err)
	if !store.HasStatus(err, http.StatusInternalServerError) || e.Code != "UNKNOWN" || e.Message != "unknown error" ||
		!namesURLs(m) {
		return err
	}
	e.Transient = false
	return refusedURLs{err}
}

// namesURLs reports whether a manifest has a layer with urls.
func namesURLs(m store.Manifest) bool {
	var body struct{ Layers []struct{ URLs []string } }
	return json.Unmarshal(m.Raw, &body) == nil &&
		slices.ContainsFunc(body.Layers, func(layer struct{ URLs []string }) bool { return len(layer.URLs) > 0 })
}
