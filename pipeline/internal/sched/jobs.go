package sched

import (
	"context"
	"sync"
)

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
