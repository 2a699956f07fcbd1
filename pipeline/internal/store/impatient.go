package store

import (
	"context"
	"errors"
	"io"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

var errHangs = errors.New("the mirror hangs")

// Impatient is for Prefer. It gives up a request for content, or makes none, once hangs is true.
func Impatient(mirror Reader, hangs func() bool) Reader { return impatient{mirror, hangs} }

type impatient struct {
	Reader
	hangs func() bool
}

// watch gives a context that ends once the mirror hangs, or has ended already.
func (i impatient) watch(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if i.hangs() {
		cancel(errHangs)
	}
	go func() {
		for sched.Sleep(ctx, 100*time.Millisecond) == nil {
			if i.hangs() {
				cancel(errHangs)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (i impatient) Manifest(ctx context.Context, ref string) (Manifest, error) {
	ctx, stop := i.watch(ctx)
	defer stop()
	return i.Reader.Manifest(ctx, ref)
}

func (i impatient) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	ctx, stop := i.watch(ctx)
	defer stop()
	return i.Reader.HasBlob(ctx, blob)
}

func (i impatient) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	ctx, stop := i.watch(ctx)
	body, err := i.Reader.Blob(ctx, blob)
	if err != nil {
		stop()
		return nil, err
	}
	return watchedBlob{body, stop}, nil
}

type watchedBlob struct {
	io.ReadCloser
	stop func()
}

func (w watchedBlob) Close() error {
	defer w.stop()
	return w.ReadCloser.Close()
}
