package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// download is a blob's body that resumes by range when it breaks. It keeps one
// slot of the limiter throughout: uploads that follow it may hold all the others.
type download struct {
	ctx      context.Context //nolint:containedctx // Read has no other way to get it
	registry *registry
	blob     ocispec.Descriptor
	body     io.ReadCloser
	release  func()

	offset, failedAt int64
	failures         int
}

func (r *registry) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	release, err := r.host.limiter.acquire(ctx)
	if err != nil {
		return nil, err
	}
	d := &download{ctx: ctx, registry: r, blob: blob, release: release}
	if err := d.open(); err != nil {
		release()
		return nil, d.explain(err)
	}
	return verified(d, blob, r.name), nil
}

func (d *download) explain(err error) error {
	return d.registry.explain(err, "downloading", d.blob.Digest.String(), false)
}

func (d *download) open() error {
	get := d.registry.request(http.MethodGet, "blobs/"+d.blob.Digest.String(), http.StatusOK, http.StatusPartialContent)
	get.held = true
	if d.offset > 0 {
		get.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", d.offset)}}
	}
	return d.registry.host.retry(d.ctx, func() error {
		response, err := d.registry.host.send(d.ctx, get)
		if err != nil {
			return err
		}
		if response.StatusCode == http.StatusOK {
			_, err = io.CopyN(io.Discard, response.Body, d.offset) // the server ignores ranges
		} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.offset)) {
			err = errors.New("the registry sent another range than was asked for")
		}
		if err != nil {
			_ = response.Body.Close()
			return err
		}
		d.body = response.Body
		return nil
	})
}

func (d *download) Read(p []byte) (int, error) {
	for {
		n, err := d.body.Read(p)
		d.offset += int64(n)
		switch {
		case errors.Is(err, io.EOF):
			return n, err
		case err == nil || n > 0: // an error comes again with the next read
			return n, nil
		}
		_ = d.body.Close()
		if d.failures++; d.offset > d.failedAt {
			d.failures, d.failedAt = 1, d.offset
		}
		if err = d.registry.host.backOff(d.ctx, err, d.failures); err == nil {
			err = d.open()
		}
		if err != nil {
			return 0, d.explain(err)
		}
	}
}

func (d *download) Close() error {
	defer d.release()
	return d.body.Close()
}
