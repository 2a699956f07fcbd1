package sched

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Locks has one mutex for each key that is in use. Its zero value is ready.
type Locks[K comparable] struct {
	mu    sync.Mutex
	inUse map[K]*keyLock
}

type keyLock struct {
	held  *semaphore.Weighted
	users int
}

// With runs work while nobody else holds the key.
func (l *Locks[K]) With(ctx context.Context, key K, work func() error) error {
	lock := l.join(key)
	defer l.leave(key, lock)
	if lock.held.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer lock.held.Release(1)
	return work()
}

func (l *Locks[K]) join(key K) *keyLock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inUse == nil {
		l.inUse = map[K]*keyLock{}
	}
	if l.inUse[key] == nil {
		l.inUse[key] = &keyLock{held: semaphore.NewWeighted(1)}
	}
	l.inUse[key].users++
	return l.inUse[key]
}

func (l *Locks[K]) leave(key K, lock *keyLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock.users--
	if lock.users == 0 {
		delete(l.inUse, key)
	}
}
