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
	admitted, release := r.enqueue(host, weight)
	select {
	case <-admitted:
		return release, nil
	case <-ctx.Done():
		release()
		return nil, context.Cause(ctx)
	}
}

// enqueue asks for room. release ends the wait, or gives back the room if admitted has been closed.
func (r *Room) enqueue(host string, weight int64) (admitted <-chan struct{}, release func()) {
	w := &waiter{weight: min(weight, r.capacity), admitted: make(chan struct{})}
	r.change(func() {
		r.arrivals++
		w.arrival = r.arrivals
		r.waiting[host] = append(r.waiting[host], w)
	})
	return w.admitted, func() { r.change(func() { r.leave(host, w) }) }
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

// Jobs runs work for every item, each in one slot of a room, and waits for all. The items of one host begin in
// order. hostOf is nil for work that waits for no host in particular.
func Jobs[T any](room *Room, items []T, hostOf func(T) string, work func(i int, item T)) {
	byHost := map[string][]int{}
	for i, item := range items {
		var host string
		if hostOf != nil {
			host = hostOf(item)
		}
		byHost[host] = append(byHost[host], i)
	}
	var group sync.WaitGroup
	for host, indexes := range byHost {
		group.Go(func() {
			for _, i := range indexes {
				// Every item gets its slot, even in a run that was stopped, so that it can say so.
				release, _ := room.Acquire(context.Background(), host, 1)
				group.Go(func() {
					defer release()
					work(i, items[i])
				})
			}
		})
	}
	group.Wait()
}

// Spread is Jobs for work that holds a slot already. It runs the items in that slot, and in as many more as it can
// borrow. Its own is enough to go on with, so work within work never waits for ever.
func Spread[T any](room *Room, host string, items []T, work func(item T)) {
	own := make(chan struct{}, 1)
	borrowed := make(chan func(), len(items))
	var group sync.WaitGroup
	for _, item := range items {
		if release := room.borrow(host, own); release != nil {
			borrowed <- release
		}
		group.Go(func() {
			work(item)
			// Borrowed slots go back first, so that none is kept while the caller's own lies idle.
			select {
			case release := <-borrowed:
				release()
			default:
				<-own
			}
		})
	}
	group.Wait()
}

// borrow waits for a slot of the room. It gives nil if it could fill own first.
func (r *Room) borrow(host string, own chan<- struct{}) (release func()) {
	select {
	case own <- struct{}{}:
		return nil
	default:
	}
	admitted, release := r.enqueue(host, 1)
	select {
	case <-admitted:
		return release
	case own <- struct{}{}:
		release()
		return nil
	}
}
