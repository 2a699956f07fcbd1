package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Opener gives a blob's content from its start.
type Opener func() (io.ReadCloser, error)

// FromBytes opens data in memory.
func FromBytes(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// IsLayer tells an image's files from configs, signatures and the like.
func IsLayer(blob ocispec.Descriptor) bool { return strings.Contains(blob.MediaType, ".tar") }

// MaxDamagedReads bounds the tries at content that is damaged on its way.
const MaxDamagedReads = 4

// RetryDamaged calls read again, a few times, while it fails with ErrDamaged or ErrYielded.
func RetryDamaged(read func() error) error {
	err := read()
	for tries := 1; tries < MaxDamagedReads && (errors.Is(err, ErrDamaged) || errors.Is(err, ErrYielded)); tries++ {
		err = read()
	}
	return err
}

// ReadBlob reads a whole blob, whose size the caller has checked.
func ReadBlob(ctx context.Context, from Reader, blob ocispec.Descriptor) (content []byte, err error) {
	err = RetryDamaged(func() error {
		content, err = readBlobOnce(ctx, from, blob)
		return err
	})
	return content, err
}

func readBlobOnce(ctx context.Context, from Reader, blob ocispec.Descriptor) ([]byte, error) {
	body, err := from.Blob(ctx, blob)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}
