// Package spool downloads each blob once, to disk, for any number of readers
// that follow the download as it grows.
package spool

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// Spool holds the blobs that somebody has a lease on.
type Spool struct {
	dir  string
	room *sched.Room
	// minWeight is the least room that a blob takes, which bounds the open files.
	minWeight int64
	stalled   func(host string) bool
	patience  time.Duration
	// lingering is the part of the room that mirrors which lag behind another may keep.
	lingering *semaphore.Weighted
	capacity  int64

	mu    sync.Mutex
	slots map[key]*slot
}

type key struct {
	digest digest.Digest
	size   int64
}

type slot struct {
	leases   []*Lease
	download *download
	// silentHosts have had the download taken from them.
	silentHosts []string
}

// New holds at most capacity bytes under dir, or one blob that is larger.
func New(dir string, capacity int64) *Spool {
	s := &Spool{
		dir: dir, minWeight: max(1, capacity/int64(sched.OpenFiles().Downloads)), slots: map[key]*slot{},
		stalled: func(string) bool { return false }, patience: time.Second,
		lingering: semaphore.NewWeighted(capacity / 2), capacity: capacity,
	}
	s.room = sched.NewRoom(capacity, func(host string) bool { return s.stalled(host) })
	return s
}

// Watching lends out again the room that a client's stalled hosts have taken. It must come before any lease.
func (s *Spool) Watching(client *registry.Client) *Spool {
	s.stalled = client.Stalled
	s.patience = client.Patience()
	return s
}

// Share is what one of several mirrors may fill of the spool with its own copying. One that hangs then leaves
// room for the others.
type Share struct {
	room            *semaphore.Weighted
	size, minWeight int64
}

// Share gives nil, which bounds nothing, to a mirror that is the only one.
func (s *Spool) Share(mirrors int) *Share {
	if mirrors == 1 {
		return nil
	}
	size := s.capacity / int64(2*mirrors)
	return &Share{semaphore.NewWeighted(size), size, s.minWeight}
}

// Acquire waits until the mirror may take a lease on a blob. A blob that is larger than the share takes all of it.
func (s *Share) Acquire(ctx context.Context, bytes int64) (release func(), err error) {
	if s == nil {
		return func() {}, nil
	}
	weight := min(max(bytes, s.minWeight), s.size)
	if s.room.Acquire(ctx, weight) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { s.room.Release(weight) }, nil
}

// Progress hears of bytes that will be downloaded, and of bytes that were.
type Progress func(expected, received int64)

// Lease keeps a blob in the spool once somebody has opened it.
type Lease struct {
	spool    *Spool
	key      key
	blob     ocispec.Descriptor
	from     store.Reader
	progress Progress
}

// Lease downloads nothing yet.
func (s *Spool) Lease(from store.Reader, blob ocispec.Descriptor, progress Progress) *Lease {
	l := &Lease{spool: s, key: key{blob.Digest, blob.Size}, blob: blob, from: from, progress: progress}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[l.key] == nil {
		s.slots[l.key] = &slot{}
	}
	s.slots[l.key].leases = append(s.slots[l.key].leases, l)
	return l
}

// Release empties the blob's slot when it was the last lease.
func (l *Lease) Release() {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	s := l.spool.slots[l.key]
	s.leases = slices.DeleteFunc(s.leases, func(other *Lease) bool { return other == l })
	if len(s.leases) == 0 {
		delete(l.spool.slots, l.key)
		if s.download != nil {
			s.download.cancel()
		}
	}
}

// ReleaseAfter keeps the blob until wait returns, without keeping the caller. It releases the blob at once, and
// reports that, if such leases have taken half of the spool.
func (l *Lease) ReleaseAfter(wait func()) (kept bool) {
	weight := max(l.blob.Size, l.spool.minWeight)
	if !l.spool.lingering.TryAcquire(weight) {
		l.Release()
		return false
	}
	go func() {
		defer l.spool.lingering.Release(weight)
		defer l.Release()
		wait()
	}()
	return true
}

// SourceError is a failed download, and the repository that it came from.
type SourceError struct {
	From config.Reference
	Err  error
}

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// Open returns once the download has begun, and so has its slot with the host. The body is a store.Follower.
func (l *Lease) Open(ctx context.Context) (io.ReadCloser, error) {
	for {
		d := l.join(ctx)
		if d == nil {
			return nil, errors.New("the blob has left the spool")
		}
		select {
		case <-d.readable():
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		switch err := d.failure(); {
		case err == nil:
			return &follower{download: d}, nil
		case !errors.Is(err, store.ErrYielded):
			return nil, err
		}
	}
}

// join gives nil once the lease has been released.
func (l *Lease) join(ctx context.Context) *download {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	s := l.spool.slots[l.key]
	if s == nil || !slices.Contains(s.leases, l) {
		return nil
	}
	if s.download == nil || s.download.worthAnotherTry(l.from.Name()) {
		s.download = l.start(ctx)
	}
	return s.download
}

// changeSource starts a silent download again from another host, if an image of that host needs the same blob.
// Otherwise that image would wait for a host that is not its own.
func (s *Spool) changeSource(ctx context.Context, blob key, silent *download) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := s.slots[blob]
	if slot == nil || slot.download != silent {
		return
	}
	if !silent.hasBegun() && !s.stalled(silent.from.Host) { // it may only be waiting for its turn
		return
	}
	at := slices.IndexFunc(slot.leases, func(l *Lease) bool {
		host := l.from.Name().Host
		return host != silent.from.Host && !slices.Contains(slot.silentHosts, host)
	})
	if at >= 0 && silent.fail(store.ErrYielded) {
		silent.cancel()
		slot.silentHosts = append(slot.silentHosts, silent.from.Host)
		slot.download = slot.leases[at].start(ctx)
	}
}

// FromOwnSource reports whether the download came from this lease's repository.
func (l *Lease) FromOwnSource() bool {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	d := l.spool.slots[l.key].download
	return d != nil && d.from == l.from.Name()
}

// Ended is closed once the download that Open began or joined is whole, or has failed.
func (l *Lease) Ended() <-chan struct{} {
	l.spool.mu.Lock()
	defer l.spool.mu.Unlock()
	return l.spool.slots[l.key].download.ended
}
