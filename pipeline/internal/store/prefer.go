package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Prefer reads a source, but takes from the mirror whatever that holds by digest. It is the same content, and it
// spares upstream's rate limit. Tags, and whatever the mirror fails to give, come from the source.
func Prefer(mirror, source Reader) Reader { return &preferring{Reader: source, mirror: mirror} }

type preferring struct {
	Reader
	mirror Reader
	// failed has the digests of the blobs that the mirror began to give and could not finish.
	failed sync.Map
}

func (p *preferring) Manifest(ctx context.Context, ref string) (Manifest, error) {
	if IsDigest(ref) {
		if m, err := p.mirror.Manifest(ctx, ref); err == nil {
			return m, nil
		}
	}
	return p.Reader.Manifest(ctx, ref)
}

func (p *preferring) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	if has, _ := p.mirror.HasBlob(ctx, blob); has {
		return true, nil
	}
	return p.Reader.HasBlob(ctx, blob)
}

func (p *preferring) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if _, failed := p.failed.Load(blob.Digest); !failed {
		if body, err := p.mirror.Blob(ctx, blob); err == nil {
			return &mirroredBlob{body, func() { p.failed.Store(blob.Digest, true) }}, nil
		}
	}
	return p.Reader.Blob(ctx, blob)
}

// mirroredBlob turns any failure into ErrDamaged, so that its reader tries again and then gets the source's copy.
type mirroredBlob struct {
	io.ReadCloser
	fail func()
}

func (m *mirroredBlob) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	m.fail()
	return 0, fmt.Errorf("%w (%s)", ErrDamaged, err.Error())
}
