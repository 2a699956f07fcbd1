package sched

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// Limiter bounds the requests to one host, the connections, or the writes to folders: first come, first served.
// It halves the bound when a host asks for less, and raises it again slowly.
type Limiter struct {
	mu                        sync.Mutex
	maxLimit, limit, inFlight int
	successes                 int
	waiting                   []request
	pausedUntil, slowedAt     time.Time
}

// request is a wait for a slot.
type request struct {
	admitted chan struct{}
	rank     int64
}

// NewLimiter starts at its highest bound.
func NewLimiter(maxLimit int) *Limiter { return &Limiter{maxLimit: maxLimit, limit: maxLimit} }

// Acquire waits for a slot, and for the end of any pause.
func (l *Limiter) Acquire(ctx context.Context) (release func(), err error) {
	return l.AcquireAt(ctx, 0)
}

// AcquireAt is Acquire with a place in the queue: ahead of all who wait at a higher rank.
func (l *Limiter) AcquireAt(ctx context.Context, rank int64) (release func(), err error) {
	own := request{make(chan struct{}), rank}
	l.change(func() {
		at := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].rank > rank })
		l.waiting = slices.Insert(l.waiting, at, own)
	})
	release = sync.OnceFunc(func() {
		l.change(func() {
			if at := slices.Index(l.waiting, own); at >= 0 {
				l.waiting = slices.Delete(l.waiting, at, at+1)
			} else {
				l.inFlight--
			}
		})
	})
	select {
	case <-own.admitted:
		l.mu.Lock()
		pause := time.Until(l.pausedUntil)
		l.mu.Unlock()
		err = Sleep(ctx, pause)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		release()
	}
	return release, err
}

// HasWaiters reports whether anybody waits for a slot.
func (l *Limiter) HasWaiters() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting) > 0
}

// IsMostlyFree reports whether less than a quarter of the slots are taken.
func (l *Limiter) IsMostlyFree() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return 4*l.inFlight < l.limit
}

// AcquireAll takes a slot of each limiter, in order and at one rank. release is due even after an error.
func AcquireAll(ctx context.Context, limiters []*Limiter, rank int64) (release func(), err error) {
	var releases []func()
	release = func() {
		for _, releaseOne := range releases {
			releaseOne()
		}
	}
	for _, l := range limiters {
		releaseOne, err := l.AcquireAt(ctx, rank)
		if err != nil {
			return release, err
		}
		releases = append(releases, releaseOne)
	}
	return release, nil
}

// change applies an edit and lets in whoever then fits.
func (l *Limiter) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	for len(l.waiting) > 0 && l.inFlight < l.limit {
		close(l.waiting[0].admitted)
		l.waiting = l.waiting[1:]
		l.inFlight++
	}
}

// Succeeded raises a lowered bound by one, once as many requests have succeeded as it allows.
func (l *Limiter) Succeeded() {
	l.change(func() {
		l.successes++
		if l.limit < l.maxLimit && l.successes >= l.limit {
			l.limit, l.successes = l.limit+1, 0
		}
	})
}

// SlowDown halves the bound and starts a pause. A burst of refusals counts as one.
func (l *Limiter) SlowDown(pause time.Duration) {
	l.change(func() {
		now := time.Now()
		if now.Sub(l.slowedAt) > 500*time.Millisecond {
			l.limit, l.successes, l.slowedAt = max(1, l.limit/2), 0, now
		}
		if until := now.Add(pause); until.After(l.pausedUntil) {
			l.pausedUntil = until
		}
	})
}

// HalveSince halves the requests in flight, the failed one included. It does nothing if that has been done since
// the failed request was sent, for the same cause.
func (l *Limiter) HalveSince(sentAt time.Time) {
	l.change(func() {
		if sentAt.After(l.slowedAt) {
			l.limit, l.successes, l.slowedAt = max(1, min(l.limit, l.inFlight+1)/2), 0, time.Now()
		}
	})
}

// Sleep ends early, with the cause, if the context does.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return context.Cause(ctx)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
