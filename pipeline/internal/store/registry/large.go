package registry

import (
	"context"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

const (
	// minLargeAtOnce is enough connections to fill most links.
	minLargeAtOnce = 16
	// bytesToKeepTurn must arrive each time within the client's patience.
	bytesToKeepTurn = 1 << 20
)

// rankOf puts a large upload ahead of the requests that wait, while there are few uploads. The link would otherwise be
// idle behind questions about other blobs. With many it takes its turn, so that manifests and tags get through.
func (h *host) rankOf(r *request) int64 {
	if r.size >= store.LargeBlob && h.uploads.IsMostlyFree() {
		return -1
	}
	return 0
}

// largeDownloads gives a host's large blobs their turns, one repository after another. If all shared the link at once,
// all images would end together, and none could be signed and tagged while the link is still at work.
type largeDownloads struct {
	slots    *sched.Limiter
	patience time.Duration
	// ranks numbers the repositories in the order in which they first asked.
	ranks    sched.Once[string, int64]
	lastRank atomic.Int64
}

func newLargeDownloads(concurrency int, patience time.Duration) *largeDownloads {
	return &largeDownloads{slots: sched.NewLimiter(max(minLargeAtOnce, concurrency/4)), patience: patience}
}

// await gives nil at once for a small blob.
func (l *largeDownloads) await(ctx context.Context, repository string, blob ocispec.Descriptor) (*turn, error) {
	if blob.Size < store.LargeBlob {
		return nil, nil
	}
	rank := l.ranks.Get(repository, func() int64 { return l.lastRank.Add(1) })
	release, err := l.slots.AcquireAt(ctx, rank)
	if err != nil {
		return nil, err
	}
	return &turn{release: release, patience: l.patience, tooSlow: time.AfterFunc(l.patience, release)}, nil
}

// turn is one download's slot, and may be nil. A download that is slow or hangs loses it, and goes on without: it
// holds up no other then, and a link that needs more connections gets them.
type turn struct {
	release  func()
	patience time.Duration
	tooSlow  *time.Timer
	// received counts from when the timer was last set.
	received int
}

func (t *turn) advance(bytes int) {
	if t == nil {
		return
	}
	t.received += bytes
	if t.received >= bytesToKeepTurn {
		t.received = 0
		t.tooSlow.Reset(t.patience)
	}
}

func (t *turn) end() {
	if t != nil {
		t.tooSlow.Stop()
		t.release()
	}
}
