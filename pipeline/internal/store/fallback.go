package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/pipeline/config"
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

// OrElse reads a source, and looks in other repositories for a blob that the source has lost.
func OrElse(source Reader, others func() []Reader) Reader { return &orElse{source, others} }

type orElse struct {
	Reader
	others func() []Reader
}

func (o *orElse) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	body, err := o.Reader.Blob(ctx, blob)
	if !errors.Is(err, ErrNotFound) {
		return body, err
	}
	for _, other := range o.others() {
		if body, err := other.Blob(ctx, blob); err == nil {
			return body, nil
		}
	}
	return nil, err
}

// PullThrough reads a repository from the first endpoint that can serve each request. It calls unsure whenever it takes
// an attachment to be missing, although an endpoint that failed may have it.
func PullThrough(ref config.Reference, endpoints []Reader, unsure func()) Reader {
	return &pullThrough{Repository(ref), endpoints, unsure}
}

type pullThrough struct {
	name      config.Reference
	endpoints []Reader
	unsure    func()
}

// first is "not found" only if every endpoint says so: one that is down may have it.
func first[T any](p *pullThrough, ask func(Reader) (T, error)) (value T, err error) {
	var failures []error
	for _, endpoint := range p.endpoints {
		if value, err = ask(endpoint); err == nil {
			return value, nil
		}
		if !errors.Is(err, ErrNotFound) {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		err = errors.Join(failures...)
	}
	return value, fmt.Errorf("through pull-from of %s: %w", p.name.Host, err)
}

// firstByRef is first for a tag or digest. Most attachments do not exist, so one endpoint that is down would fail
// every image. An endpoint that has the subject is therefore believed if it lacks the attachment.
func firstByRef[T any](ctx context.Context, p *pullThrough, ref string, ask func(Reader) (T, error)) (T, error) {
	var lacking []Reader
	value, err := first(p, func(r Reader) (T, error) {
		value, err := ask(r)
		if errors.Is(err, ErrNotFound) {
			lacking = append(lacking, r)
		}
		return value, err
	})
	stem, _, isAttachment := digesttag.Parse(ref)
	subject := strings.Replace(stem, "-", ":", 1)
	if !isAttachment || err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrWithheld) {
		return value, err
	}
	holder := holderOf(ctx, lacking, subject)
	if holder == nil {
		return value, err
	}
	p.unsure()
	return value, fmt.Errorf("looking up %s in %s: %w", ref, holder.Name(), ErrNotFound)
}

// holderOf is the first endpoint that has a manifest, or nil.
func holderOf(ctx context.Context, endpoints []Reader, manifest string) Reader {
	for _, endpoint := range endpoints {
		if _, err := endpoint.Resolve(ctx, manifest); err == nil {
			return endpoint
		}
	}
	return nil
}

func (p *pullThrough) Name() config.Reference { return p.name }

func (p *pullThrough) Resolve(ctx context.Context, ref string) (digest.Digest, error) {
	return firstByRef(ctx, p, ref, func(r Reader) (digest.Digest, error) { return r.Resolve(ctx, ref) })
}

func (p *pullThrough) Manifest(ctx context.Context, ref string) (Manifest, error) {
	return firstByRef(ctx, p, ref, func(r Reader) (Manifest, error) { return r.Manifest(ctx, ref) })
}

func (p *pullThrough) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return first(p, func(r Reader) (io.ReadCloser, error) { return r.Blob(ctx, blob) })
}

func (p *pullThrough) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	has, err := first(p, func(r Reader) (bool, error) {
		has, err := r.HasBlob(ctx, blob)
		if err == nil && !has {
			err = ErrNotFound
		}
		return has, err
	})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return has, err
}

func (p *pullThrough) Tags(ctx context.Context) ([]string, error) {
	return first(p, func(r Reader) ([]string, error) { return r.Tags(ctx) })
}

// TagsAtOnce gives nothing, since a cache may list only what somebody has pulled through it.
func (p *pullThrough) TagsAtOnce(context.Context) ([]string, bool) { return nil, false }

// Referrers believes an endpoint that has the subject and lacks the API, as firstByRef does for a tag.
func (p *pullThrough) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var lacking []Reader
	referrers, err := first(p, func(r Reader) ([]ocispec.Descriptor, error) {
		referrers, err := r.Referrers(ctx, subject)
		if errors.Is(err, ErrNoReferrersAPI) {
			lacking = append(lacking, r)
		}
		return referrers, err
	})
	if err == nil || errors.Is(err, ErrNoReferrersAPI) || holderOf(ctx, lacking, subject.String()) == nil {
		return referrers, err
	}
	p.unsure()
	return nil, ErrNoReferrersAPI
}
