package sched

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Room is a weighted semaphore that hosts share. What a stalled host holds does not count against the others, so
// a host that hangs keeps only its own work waiting. The host that holds least is served first.
type Room struct {
	capacity int64
	stalled  func(host string) bool

	mu       sync.Mutex
	held     map[string]int64
	waiting  map[string][]*waiter
	arrivals int
	// recheck is set while a host's stall could let somebody in.
	recheck *time.Timer
}

type waiter struct {
	weight   int64
	arrival  int
	admitted chan struct{}
}

// NewRoom takes a function that says whether a host is stalled now.
func NewRoom(capacity int64, stalled func(host string) bool) *Room {
	return &Room{capacity: capacity, stalled: stalled, held: map[string]int64{}, waiting: map[string][]*waiter{}}
}

// Acquire waits for room. A weight past the capacity takes all of it.
func (r *Room) Acquire(ctx context.Context, host string, weight int64) (release func(), err error) {
	w := &waiter{weight: min(weight, r.capacity), admitted: make(chan struct{})}
	r.change(func() {
		r.arrivals++
		w.arrival, r.waiting[host] = r.arrivals, append(r.waiting[host], w)
	})
	release = func() { r.change(func() { r.leave(host, w) }) }
	select {
	case <-w.admitted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

func (r *Room) leave(host string, w *waiter) {
	select {
	case <-w.admitted:
		r.held[host] -= w.weight
		if r.held[host] == 0 {
			delete(r.held, host)
		}
	default:
		r.waiting[host] = slices.DeleteFunc(r.waiting[host], func(other *waiter) bool { return other == w })
	}
}

// change applies an edit and lets in whoever then fits.
func (r *Room) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	for host, found := r.next(); found; host, found = r.next() {
		w := r.waiting[host][0]
		r.waiting[host] = r.waiting[host][1:]
		r.held[host] += w.weight
		close(w.admitted)
	}
	if r.recheck == nil && r.waitsForAnotherHost() {
		r.recheck = time.AfterFunc(100*time.Millisecond, func() { r.change(func() { r.recheck = nil }) })
	}
}

// next finds the host whose first waiter may come in. A heavy waiter is not passed by lighter ones, which could
// keep it out for ever, unless its host is stalled.
func (r *Room) next() (host string, found bool) {
	var hosts []string
	for host, queue := range r.waiting {
		if len(queue) > 0 {
			hosts = append(hosts, host)
		}
	}
	slices.SortFunc(hosts, func(a, b string) int {
		return cmp.Or(cmp.Compare(r.held[a], r.held[b]), r.waiting[a][0].arrival-r.waiting[b][0].arrival)
	})
	for _, host := range hosts {
		if r.takenFrom(host)+r.waiting[host][0].weight <= r.capacity {
			return host, true
		}
		if !r.stalled(host) {
			break
		}
	}
	return "", false
}

// takenFrom is the room that a host cannot have.
func (r *Room) takenFrom(host string) (taken int64) {
	for holder, weight := range r.held {
		if holder == host || !r.stalled(holder) {
			taken += weight
		}
	}
	return taken
}

func (r *Room) waitsForAnotherHost() bool {
	for host, queue := range r.waiting {
		if len(queue) > 0 && (len(r.held) > 1 || r.held[host] == 0) {
			return true
		}
	}
	return false
}

// Start runs work for every item, each in one unit of a room, and returns once the last has begun. The items of
// one host begin in order.
func Start[T any](room *Room, items []T, hostOf func(T) string, work func(T)) (wait func()) {
	var begun, ended sync.WaitGroup
	for _, ofHost := range GroupBy(items, hostOf) {
		begun.Go(func() {
			for _, item := range ofHost {
				// Every item gets its turn, even in a run that was stopped, so that it can say so.
				release, _ := room.Acquire(context.Background(), hostOf(item), 1)
				ended.Go(func() {
					defer release()
					work(item)
				})
			}
		})
	}
	begun.Wait()
	return ended.Wait
}

// GroupBy keeps the order of the items, and of the groups' first items.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	at := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, found := at[key]; !found {
			at[key], groups = len(groups), append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], item)
	}
	return groups
}
