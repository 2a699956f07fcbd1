package sched

import (
	"maps"
	"slices"
	"sync"
)

// Table has one value for each name, made when it is first asked for. Its zero value is ready.
type Table[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

// Get gives a name's value. create must not wait.
func (t *Table[V]) Get(name string, create func() V) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.values == nil {
		t.values = map[string]V{}
	}
	if _, found := t.values[name]; !found {
		t.values[name] = create()
	}
	return t.values[name]
}

// Peek gives the zero value for a name that nobody has asked for.
func (t *Table[V]) Peek(name string) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.values[name]
}

// Values lists all that have been made.
func (t *Table[V]) Values() []V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.values))
}
