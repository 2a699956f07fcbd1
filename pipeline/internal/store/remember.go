package store

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Memory keeps the manifests and small blobs that were lately read by digest, so that the many tags of one digest
// read them once in each repository. It keeps no failure, and nothing that was asked for by tag. Its zero value
// is ready.
type Memory struct {
	manifests sched.Recent[Place, Manifest]
	blobs     sched.Recent[sizedBlob, []byte]
}

// sizedBlob is a key of its own for each size, since only a read shows that a manifest has a blob's size wrong.
type sizedBlob struct {
	Place
	size int64
}

// Reader reads a repository through the memory.
func (m *Memory) Reader(from Reader) Reader { return &remembering{from, m} }

type remembering struct {
	Reader
	memory *Memory
}

func (r *remembering) Manifest(ctx context.Context, ref string) (Manifest, error) {
	if !IsDigest(ref) {
		return r.Reader.Manifest(ctx, ref)
	}
	return r.memory.manifests.Do(ctx, In(r, digest.Digest(ref)), func() (Manifest, int, error) {
		m, err := r.Reader.Manifest(ctx, ref)
		return m, cap(m.Raw), err
	})
}

func (r *remembering) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	const maxBytes = 256 << 10
	if blob.Size > maxBytes || IsLayer(blob) {
		return r.Reader.Blob(ctx, blob)
	}
	key := sizedBlob{In(r, blob.Digest), blob.Size}
	content, err := r.memory.blobs.Do(ctx, key, func() ([]byte, int, error) {
		content, err := readBlobOnce(ctx, r.Reader, blob)
		return content, cap(content), err
	})
	if err != nil {
		return nil, err
	}
	return FromBytes(content)()
}

// ServesManifests is passed on for Absent.
func (r *remembering) ServesManifests(ctx context.Context) bool {
	prover, ok := r.Reader.(manifestServer)
	return ok && prover.ServesManifests(ctx)
}
