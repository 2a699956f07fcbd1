package sched

import (
	"context"
	"sync"
)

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
