package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// The sizes of chunks that are tried after a refusal. Registries on S3 want at least 5 MiB.
const largestChunk, smallestChunk = 16 << 20, 1 << 10

// isTooLarge reports whether a request was refused for its size. GHCR says so of a chunk with a 416.
func isTooLarge(err error) bool {
	if isPermanent(err) {
		return false
	}
	return store.HasStatus(err, http.StatusRequestEntityTooLarge) ||
		store.HasStatus(err, http.StatusRequestedRangeNotSatisfiable) && strings.Contains(err.Error(), "too large")
}

// chunkBelow is the size to try after one that was refused, or 0 if there is none. least is the registry's minimum.
func chunkBelow(refused, least int64) int64 {
	least = max(least, smallestChunk)
	if refused <= least {
		return 0
	}
	powerOfTwo := int64(1) << (bits.Len64(uint64(refused-1)) - 1) //nolint:gosec // it is positive
	return max(min(powerOfTwo, largestChunk), least)
}

// chunkSize is the most that one request should carry, or 0 for no limit.
func (u *upload) chunkSize() int64 {
	size := u.lowered
	if known := u.to.host.chunkSize.Load(); known > 0 && (size == 0 || known < size) {
		size = known
	}
	if size == 0 {
		return 0
	}
	return max(size, u.minChunk)
}

// sendChunks sends what the session lacks. The content is opened once, so all chunks are of one download.
func (u *upload) sendChunks(ctx context.Context, size int64) (err error) {
	if u.content == nil {
		if u.content, err = u.open(); err != nil {
			return permanent{err}
		}
	}
	for u.offset < u.blob.Size {
		if err := u.sendChunk(ctx, min(size, u.blob.Size-u.offset)); err != nil {
			return err
		}
		u.tries.succeeded()
		if u.offset > u.furthest { // a long upload has as many tries for each chunk as a short one in all
			u.furthest, u.tries.failures = u.offset, 0
		}
	}
	return u.commit(ctx, nil, 0)
}

func (u *upload) sendChunk(ctx context.Context, size int64) error {
	content, start := u.content, u.offset
	patch := u.request(http.MethodPatch, http.StatusAccepted, http.StatusCreated, http.StatusNoContent)
	patch.size = size
	patch.body = func() (io.ReadCloser, error) { return store.Section(content, u.open, start, size) }
	patch.header.Set("Content-Range", fmt.Sprintf("%d-%d", start, start+size-1))
	return u.send(ctx, patch, func(response *http.Response) error {
		u.offset = cmp.Or(receivedBy(response), start+size)
		if u.offset <= start || u.offset > start+size {
			return fmt.Errorf("the registry has %d bytes after %d were sent, so it does not keep chunks: "+
				"remove `chunk-size`, and raise the limit on requests of any proxy before it", u.offset, start+size)
		}
		return u.follow(response)
	})
}

// resume asks how much of the chunks has arrived. If the registry does not say, the upload starts again.
func (u *upload) resume(ctx context.Context) error {
	status := u.to.request(http.MethodGet, "", http.StatusNoContent, http.StatusOK, http.StatusAccepted)
	status.url, status.streak = u.session, u.tries
	var received int64
	err := u.to.host.callOnce(ctx, status, func(response *http.Response) error {
		received = receivedBy(response)
		return u.follow(response)
	})
	if err != nil && !store.Refused(err) && !errors.Is(err, errWebPage) {
		return err
	}
	u.offset = received
	if received == 0 || received > u.blob.Size {
		u.abandon()
	}
	return nil
}

// receivedBy reads how many bytes a session has, or gives 0. Registries also write "0-0" for none.
func receivedBy(response *http.Response) int64 {
	_, end, _ := strings.Cut(response.Header.Get("Range"), "-")
	last, err := strconv.ParseInt(end, 10, 64)
	if err != nil || last <= 0 {
		return 0
	}
	return last + 1
}

// lower chooses smaller chunks after a request was too large, or gives the error to end with.
func (u *upload) lower(refusal error) error {
	u.lowered = chunkBelow(u.sentSize, u.minChunk)
	if u.lowered == 0 {
		return permanent{fmt.Errorf("%w, even to a request of %s", refusal, text.Size(u.sentSize))}
	}
	return nil
}
