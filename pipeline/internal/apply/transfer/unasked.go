package transfer

import (
	"context"
	"io"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// smallBlob is a size that takes about as long to send as to ask for.
const smallBlob = 128 << 10

// maySendUnasked is false for a folder, where asking costs nothing, and for a blob that can be mounted.
func (u Uploader) maySendUnasked(from store.Reader, desc ocispec.Descriptor, to []store.Writer) bool {
	if !u.FirstVisit || desc.Size > smallBlob || len(to) == 0 || to[0].Name().Host == "" {
		return false
	}
	_, isHeld := u.Record.Holder(desc.Digest)
	return !isHeld && !sharesHost(from, to[0])
}

// sendUnasked starts the upload as a mount from the repository itself. A registry that has the blob says so, and any
// other opens a session, so one request does the work of two. It does nothing if another image is first.
func (u Uploader) sendUnasked(ctx context.Context, desc ocispec.Descriptor, to store.Writer, open store.Opener) error {
	own := to.Name().Repository
	_, err := u.Record.first.Do(ctx, desc.Digest, func() (string, error) {
		var lacked atomic.Bool
		err := to.PutBlob(ctx, desc, own, func() (io.ReadCloser, error) {
			lacked.Store(true)
			u.Record.Gaps.NoteBlob(to, desc)
			return open()
		})
		if err != nil {
			return "", err
		}
		if lacked.Load() {
			u.Wrote(desc.Size)
		}
		u.Record.blobs.Set(store.In(to, desc.Digest), lacked.Load())
		return own, nil
	})
	return err
}
