package sched

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Budget has one part for each kind of work whose memory an image decides. The parts are separate so that
// work which holds one never waits for work that needs the same.
type Budget struct {
	// Scanners is for the layers that are being read, and Buffers for what they hold beyond the least.
	Scanners, Buffers *Pool
	// Documents is for unusually large manifests and configs.
	Documents *Pool

	total      int64
	mergeBytes int64
	merges     *semaphore.Weighted
}

const (
	// ample is as much as two cores can keep busy, and each further core adds perCore.
	ample, perCore = 128 << 20, 16 << 20
	// least lets a few small scans run side by side.
	least = 8 << 20
	// imageBytes is what an image in progress takes outside the budget, for its goroutines and manifests.
	imageBytes = 512 << 10
)

// ProcessBudget keeps within the Go runtime's memory limit, which GOMEMLIMIT sets.
func ProcessBudget() *Budget {
	return NewBudget(sizeFor(debug.SetMemoryLimit(-1), runtime.GOMAXPROCS(0)))
}

// sizeFor leaves two thirds of a limit for garbage, and for what is not counted.
func sizeFor(limit int64, cores int) int64 {
	return max(least, min(limit/3, ample+perCore*int64(max(0, cores-2))))
}

// NewBudget shares out a number of bytes.
func NewBudget(total int64) *Budget {
	return &Budget{
		Scanners: NewPool(total / 4), Buffers: NewPool(total / 4),
		Documents: NewPool(total / 8),
		total:     total, mergeBytes: total / 4, merges: semaphore.NewWeighted(total / 4),
	}
}

// Images is how many images may be in progress at once.
func (b *Budget) Images() int { return max(1, int(b.total/imageBytes)) }

// Merging runs work that builds a file system of some size. If that cannot fit the budget, it runs alone.
// The work must wait for nothing else, such as a registry.
func (b *Budget) Merging(ctx context.Context, bytes int64, work func()) error {
	share := min(bytes, b.mergeBytes)
	if b.merges.Acquire(ctx, share) != nil {
		return context.Cause(ctx)
	}
	defer b.merges.Release(share)
	work()
	if bytes > b.mergeBytes {
		runtime.GC() // or the next one would be built beside this one's garbage
	}
	return nil
}

// Pool is memory for work that learns only as it goes how much it needs. If all such work waited for more, none would
// end. So one lease at a time may overdraw the pool, or one for each host if the leases wait for hosts.
type Pool struct {
	mu sync.Mutex
	// overdrafts are by host. Each is full while a lease has it.
	overdrafts map[string]chan struct{}
	free       int64
	// freed is closed when memory comes back. It is nil while nobody waits.
	freed chan struct{}
}

// NewPool has a number of bytes to lend.
func NewPool(bytes int64) *Pool { return &Pool{free: bytes, overdrafts: map[string]chan struct{}{}} }

// take gives nil if it took the bytes, and otherwise says when to try again.
func (p *Pool) take(bytes int64) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.free >= bytes {
		p.free -= bytes
		return nil
	}
	if p.freed == nil {
		p.freed = make(chan struct{})
	}
	return p.freed
}

func (p *Pool) give(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free += bytes
	if p.freed != nil && bytes > 0 {
		close(p.freed)
		p.freed = nil
	}
}

// Lease is what one piece of work holds of a pool. Its goroutines may share it.
type Lease struct {
	pool      *Pool
	ready     <-chan struct{}
	overdraft chan struct{}

	mu sync.Mutex
	// held is from the pool, and overdrawn is beyond it.
	held, overdrawn int64
}

// Lease starts empty. It may overdraw once ready is closed, or at any time if that is nil. Work that follows a
// download is ready when the download has ended, so that a host which hangs cannot keep the overdraft from others.
func (p *Pool) Lease(ready <-chan struct{}) *Lease {
	l := p.LeaseFor("")
	l.ready = ready
	return l
}

// LeaseFor is for work that must keep its memory while it waits for a host. It shares an overdraft only with the
// leases for the same host.
func (p *Pool) LeaseFor(host string) *Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.overdrafts[host] == nil {
		p.overdrafts[host] = make(chan struct{}, 1)
	}
	return &Lease{pool: p, overdraft: p.overdrafts[host]}
}

// Grow waits until the lease may hold more.
func (l *Lease) Grow(ctx context.Context, bytes int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.overdrawn == 0 {
		again := l.pool.take(bytes)
		if again == nil {
			l.held += bytes
			return nil
		}
		var overdraft chan struct{}
		if l.ready == nil {
			overdraft = l.overdraft
		}
		select {
		case <-again:
		case <-l.ready:
			l.ready = nil
		case overdraft <- struct{}{}:
			l.overdrawn = bytes
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	l.overdrawn += bytes
	return nil
}

// ShrinkTo gives back all but some bytes.
func (l *Lease) ShrinkTo(bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if bytes > l.held {
		l.overdrawn = min(l.overdrawn, bytes-l.held)
		return
	}
	if bytes < l.held {
		l.pool.give(l.held - bytes)
	}
	if l.overdrawn > 0 {
		<-l.overdraft
	}
	l.held, l.overdrawn = bytes, 0
}

// Release gives back everything.
func (l *Lease) Release() { l.ShrinkTo(0) }
