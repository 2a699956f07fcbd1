package store

import (
	"bytes"
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// Memory keeps the manifests and small blobs that were lately read by digest, so that the many tags of one digest
// read them once in each repository. It keeps no failure, and nothing that was asked for by tag. Its zero value
// is ready.
type Memory struct {
	manifests sched.Recent[remembered, Manifest]
	blobs     sched.Recent[remembered, []byte]
}

type remembered struct {
	repository config.Reference
	digest     digest.Digest
	size       int64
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
	key := remembered{repository: r.Name(), digest: digest.Digest(ref)}
	return r.memory.manifests.Do(ctx, key, func() (Manifest, int, error) {
		m, err := r.Reader.Manifest(ctx, ref)
		return m, cap(m.Raw), err
	})
}

func (r *remembering) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	const maxBytes = 256 << 10
	if blob.Size > maxBytes || IsLayer(blob) {
		return r.Reader.Blob(ctx, blob)
	}
	key := remembered{r.Name(), blob.Digest, blob.Size}
	content, err := r.memory.blobs.Do(ctx, key, func() ([]byte, int, error) {
		content, err := readBlobOnce(ctx, r.Reader, blob)
		return content, cap(content), err
	})
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

// ServesManifests is passed on for Absent.
func (r *remembering) ServesManifests(ctx context.Context) bool {
	prover, ok := r.Reader.(manifestServer)
	return ok && prover.ServesManifests(ctx)
}
