package attach

import (
	"context"
	"errors"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// foundBlobs asks once about a blob that many attachments share, such as the empty config. It remembers only a yes,
// since the run may yet upload what is missing. Its zero value is ready.
type foundBlobs struct {
	answers sched.Recent[blobQuestion, bool]
}

type blobQuestion struct {
	store.Place
	size int64
	// intact asks about the content too.
	intact bool
}

var errNotRemembered = errors.New("the answer is no")

func (b *foundBlobs) ask(ctx context.Context, question blobQuestion, answer func() (bool, error)) (bool, error) {
	yes, err := b.answers.Do(ctx, question, func() (bool, int, error) {
		yes, err := answer()
		if !yes && err == nil {
			err = errNotRemembered
		}
		return yes, 0, err
	})
	if errors.Is(err, errNotRemembered) {
		return false, nil
	}
	return yes, err
}

func (b *foundBlobs) hasAll(ctx context.Context, from store.Reader, blobs []ocispec.Descriptor) (bool, error) {
	present, err := sched.Map(blobs, func(blob ocispec.Descriptor) (bool, error) {
		question := blobQuestion{Place: store.In(from, blob.Digest), size: blob.Size}
		return b.ask(ctx, question, func() (bool, error) { return from.HasBlob(ctx, blob) })
	})
	return !slices.Contains(present, false), err
}

func (b *foundBlobs) isIntact(ctx context.Context, from store.Reader, blob ocispec.Descriptor) (bool, error) {
	question := blobQuestion{Place: store.In(from, blob.Digest), size: blob.Size, intact: true}
	return b.ask(ctx, question, func() (bool, error) {
		_, intact, err := withData(ctx, from, blob)
		return intact, err
	})
}
