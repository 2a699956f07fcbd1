package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// download is a blob's body that resumes by range when it breaks. It keeps one
// slot of the limiter throughout: uploads that follow it may hold all the others.
type download struct {
	ctx        context.Context //nolint:containedctx // Read has no other way to get it
	repository *repository
	blob       ocispec.Descriptor
	body       io.ReadCloser
	release    func()
	turn       *turn

	offset int64
	// streak has the failures since the download last made headway, at failedAt.
	streak   *streak
	failedAt int64
	// endedAt is where the last answer came to a proper end, short of the blob's size, or -1.
	endedAt int64
}

func (r *repository) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	turn, err := r.host.large.await(ctx, r.name.Repository, blob)
	if err != nil {
		return nil, err
	}
	release, err := r.host.limiter.Acquire(ctx)
	if err != nil {
		turn.end()
		return nil, err
	}
	done := r.host.pulse.wait()
	d := r.newDownload(ctx, blob)
	d.turn = turn
	d.release = sync.OnceFunc(func() {
		done()
		release()
		turn.end()
	})
	if err := d.open(); err != nil {
		d.release()
		return nil, d.explain(err)
	}
	return store.Verified(d, blob, r.name, d.confirmCorrupt), nil
}

func (r *repository) newDownload(ctx context.Context, blob ocispec.Descriptor) *download {
	kind := &r.host.outages.others
	if store.IsLayer(blob) {
		kind = &r.host.outages.layers
	}
	return &download{ctx: ctx, repository: r, blob: blob, streak: kind.streak(r.name.Repository), endedAt: -1}
}

func (d *download) explain(err error) error {
	return d.repository.explain(err, "downloading", d.blob.Digest.String(), false)
}

// open asks for what is left. If the registry has no more than was read, the body is empty.
func (d *download) open() error {
	get := d.repository.blobRequest(http.MethodGet, d.blob)
	get.slots = nil
	get.streak = d.streak
	if d.offset > 0 {
		get.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", d.offset)}}
		get.accept = append(get.accept, http.StatusRequestedRangeNotSatisfiable)
	}
	return d.repository.host.repeat(d.ctx, d.streak, func() error {
		response, err := d.repository.host.send(d.ctx, get)
		if err != nil {
			return err
		}
		err = skipTo(response, d.offset)
		if err == nil {
			d.body = response.Body
			return nil
		}
		_ = response.Body.Close()
		if errors.Is(err, io.EOF) {
			d.body = http.NoBody
			return nil
		}
		return err
	})
}

// skipTo brings a response to the offset, or gives io.EOF if the blob ends before that.
func skipTo(response *http.Response, offset int64) error {
	switch {
	case response.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		return io.EOF
	case response.StatusCode == http.StatusOK: // the server ignores ranges
		_, err := io.CopyN(io.Discard, response.Body, offset)
		return err
	case !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
		return errors.New("the registry sent another range than was asked for")
	}
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	for {
		n, err := d.body.Read(p)
		d.offset += int64(n)
		d.turn.advance(n)
		if n > 0 && d.offset >= d.blob.Size {
			d.streak.succeeded()
		}
		if err == nil || n > 0 { // an error comes again with the next read
			return n, nil
		}
		if errors.Is(err, io.EOF) {
			// A proxy can cut a body and still end it properly. The same end twice is the blob's own.
			if d.offset >= d.blob.Size || d.offset == d.endedAt {
				return 0, io.EOF
			}
			d.endedAt = d.offset
			err = &store.Error{Message: "the answer was cut short", Transient: true}
		}
		if err := d.resume(err); err != nil {
			return 0, d.explain(err)
		}
	}
}

func (d *download) resume(failure error) error {
	_ = d.body.Close()
	host := d.repository.host
	if d.offset-d.failedAt >= minProgress(host.client.options.StallTimeout) {
		d.streak.failures = 0
	}
	d.failedAt = d.offset
	if err := host.backOff(d.ctx, failure, d.streak); err != nil {
		return err
	}
	return d.open()
}

// confirmCorrupt reads the blob once more after it came with the wrong digest. It gives nil if the same bytes
// come again, so that the registry's copy is to blame.
func (d *download) confirmCorrupt(first digest.Digest, size int64) error {
	_ = d.body.Close()
	again := d.repository.newDownload(d.ctx, d.blob)
	if err := again.open(); err != nil {
		return d.explain(err)
	}
	defer func() { _ = again.body.Close() }()
	// A blob that is too long is read as far as it was the first time.
	second, err := first.Algorithm().FromReader(io.LimitReader(again, max(size, d.blob.Size)))
	if err != nil || second == first {
		return err
	}
	return d.explain(store.ErrDamaged)
}

func (d *download) Close() error {
	defer d.release()
	return d.body.Close()
}
