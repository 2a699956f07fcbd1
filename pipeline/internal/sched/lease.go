package sched

import (
	"context"
	"sync"
)

// Pool is memory for work that learns only as it goes how much it needs. If all such work waited for more, none would
// end. So one lease at a time may overdraw the pool.
type Pool struct {
	// overdraft is full while a lease has it.
	overdraft chan struct{}

	mu   sync.Mutex
	free int64
	// freed is closed when memory comes back. It is nil while nobody waits.
	freed chan struct{}
}

// NewPool has a number of bytes to lend.
func NewPool(bytes int64) *Pool { return &Pool{free: bytes, overdraft: make(chan struct{}, 1)} }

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
	pool  *Pool
	ready <-chan struct{}

	mu sync.Mutex
	// held is from the pool, and overdrawn is beyond it.
	held, overdrawn int64
}

// Lease starts empty. It may overdraw once ready is closed, or at any time if that is nil. Work that follows a
// download is ready when the download has ended, so that a host which hangs cannot keep the overdraft from others.
func (p *Pool) Lease(ready <-chan struct{}) *Lease { return &Lease{pool: p, ready: ready} }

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
			overdraft = l.pool.overdraft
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
		<-l.pool.overdraft
	}
	l.held, l.overdrawn = bytes, 0
}

// Release gives back everything.
func (l *Lease) Release() { l.ShrinkTo(0) }
