package sched

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// Once computes each key's value once. A failure is not shared: whoever waited
// for it makes their own attempt, which may have another source. singleflight
// would share it, and would not remember a value.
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
			m.prepare()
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
	defer m.end(key, c) // a panic is a failure like any other
	value, err := compute()
	c.value, c.ok = value, err == nil
	return value, err
}

func (m *Once[K, V]) end(key K, c *call[V]) {
	defer close(c.done)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.calls[key] != c { // it has been forgotten meanwhile
		return
	}
	delete(m.calls, key)
	if c.ok {
		m.known[key] = c.value
	}
}

// Get is Do for a value whose making neither waits nor fails.
func (m *Once[K, V]) Get(key K, create func() V) V {
	value, _ := m.Do(context.Background(), key, func() (V, error) { return create(), nil })
	return value
}

// Set gives a key its value. It does not wait for one that is being computed, which then takes its place.
func (m *Once[K, V]) Set(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prepare()
	m.known[key] = value
}

func (m *Once[K, V]) prepare() {
	if m.calls == nil {
		m.calls, m.known = map[K]*call[V]{}, map[K]V{}
	}
}

// Values lists all that are known.
func (m *Once[K, V]) Values() []V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.known))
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

// Recent is Once with a bound: it forgets its oldest values when all weigh more than recentBytes. Its zero value
// is ready.
type Recent[K comparable, V any] struct {
	Once[K, V]

	mu    sync.Mutex
	kept  []weighed[K]
	bytes int
}

const recentBytes = 16 << 20

type weighed[K any] struct {
	key   K
	bytes int
}

// Do is Once.Do for a compute that also says roughly how much memory its value takes.
func (r *Recent[K, V]) Do(ctx context.Context, key K, compute func() (value V, bytes int, err error)) (V, error) {
	const entryBytes = 512
	var added int
	value, err := r.Once.Do(ctx, key, func() (V, error) {
		value, bytes, err := compute()
		added = bytes + entryBytes
		return value, err
	})
	if err == nil && added > 0 {
		r.keep(weighed[K]{key, added})
	}
	return value, err
}

func (r *Recent[K, V]) keep(newest weighed[K]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kept, r.bytes = append(r.kept, newest), r.bytes+newest.bytes
	for r.bytes > recentBytes {
		r.Forget(r.kept[0].key)
		r.kept, r.bytes = r.kept[1:], r.bytes-r.kept[0].bytes
	}
}
