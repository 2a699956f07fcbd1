// Package together runs work side by side, and shares it between the goroutines of a run.
package together

import (
	"cmp"
	"context"
	"errors"
	"sync"
)

// Once computes each key's value once. A failure is not shared: whoever waited
// for it makes their own attempt, which may have another source.
type Once[K comparable, V any] struct {
	mu    sync.Mutex
	calls map[K]*call[V]
	// known takes a value over from its call, which is much larger.
	known map[K]V
}

type call[V any] struct {
	done  chan struct{}
	value V
	ok    bool
}

// Do returns the key's value, computing it unless that is done or under way.
func (m *Once[K, V]) Do(ctx context.Context, key K, compute func() (V, error)) (V, error) {
	for {
		m.mu.Lock()
		if value, known := m.known[key]; known {
			m.mu.Unlock()
			return value, nil
		}
		c, found := m.calls[key]
		if !found {
			if m.calls == nil {
				m.calls, m.known = map[K]*call[V]{}, map[K]V{}
			}
			c = &call[V]{done: make(chan struct{})}
			m.calls[key] = c
		}
		m.mu.Unlock()
		if !found {
			return m.run(key, c, compute)
		}
		select {
		case <-c.done:
			if c.ok {
				return c.value, nil
			}
		case <-ctx.Done():
			var none V
			return none, context.Cause(ctx)
		}
	}
}

func (m *Once[K, V]) run(key K, c *call[V], compute func() (V, error)) (V, error) {
	defer close(c.done)
	value, err := compute()
	c.value, c.ok = value, err == nil
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls[key] == c { // it has not been forgotten meanwhile
		if delete(m.calls, key); c.ok {
			m.known[key] = value
		}
	}
	return value, err
}

// Peek gives a key's value if it is known already.
func (m *Once[K, V]) Peek(key K) (value V, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, known = m.known[key]
	return value, known
}

// Forget drops a key's value. Those who already wait for it still get it.
func (m *Once[K, V]) Forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.calls, key)
	delete(m.known, key)
}

// Locks has one mutex for each key. Its zero value is ready.
type Locks[K comparable] struct {
	held Once[K, struct{}]
}

// With runs work while nobody else holds the key.
func (l *Locks[K]) With(ctx context.Context, key K, work func() error) (err error) {
	// A computation that fails is run by each caller in turn, which is a mutex.
	_, waitErr := l.held.Do(ctx, key, func() (struct{}, error) {
		err = work()
		return struct{}{}, errReleased
	})
	if waitErr != errReleased { //nolint:errorlint // never wrapped
		return waitErr
	}
	return err
}

var errReleased = errors.New("released")

// Each runs work for every item at once, and waits for all of them: stopping
// the rest at a failure would break transfers that other images share. It
// returns the error of the earliest item, so that reports do not depend on timing.
func Each[T any](items []T, work func(i int, item T) error) error {
	if len(items) == 1 {
		return work(0, items[0])
	}
	failures := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { failures[i] = work(i, item) })
	}
	group.Wait()
	return cmp.Or(failures...)
}

// All is Each for different jobs.
func All(jobs ...func() error) error {
	return Each(jobs, func(_ int, job func() error) error { return job() })
}

// Slots bounds how much runs at once. Several lists of work may share one.
type Slots chan struct{}

// NewSlots makes n slots.
func NewSlots(n int) Slots { return make(Slots, n) }

// Acquire waits for a slot.
func (s Slots) Acquire() { s <- struct{}{} }

// Release frees one.
func (s Slots) Release() { <-s }

// Start gives each item a slot in turn, and returns once the last has begun.
func Start[T any](slots Slots, items []T, work func(T)) (wait func()) {
	var group sync.WaitGroup
	for _, item := range items {
		slots.Acquire()
		group.Go(func() {
			defer slots.Release()
			work(item)
		})
	}
	return group.Wait
}

// Bounded is Start, and waits for the work to end.
func Bounded[T any](slots Slots, items []T, work func(T)) { Start(slots, items, work)() }
