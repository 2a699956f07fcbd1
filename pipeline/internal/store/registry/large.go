package registry

import (
	"context"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

const (
	// largeBlob is a size at which the link counts for more than the round trips.
	largeBlob = 2 << 20
	// minLargeAtOnce is enough connections to fill a long link.
	minLargeAtOnce = 16
)

// largeDownloads gives a host's large blobs their turns, one repository after another. If all shared the link at once,
// all images would end together, and none could be signed and tagged while the link is still at work.
type largeDownloads struct {
	slots *sched.Limiter
	// ranks numbers the repositories in the order in which they first asked.
	ranks    sched.Once[string, int64]
	lastRank atomic.Int64
}

func newLargeDownloads(concurrency int) *largeDownloads {
	return &largeDownloads{slots: sched.NewLimiter(max(minLargeAtOnce, concurrency/4))}
}

// await returns at once for a small blob.
func (l *largeDownloads) await(
	ctx context.Context, repository string, blob ocispec.Descriptor,
) (release func(), err error) {
	if blob.Size < largeBlob {
		return func() {}, nil
	}
	rank := l.ranks.Get(repository, func() int64 { return l.lastRank.Add(1) })
	return l.slots.AcquireAt(ctx, rank)
}
