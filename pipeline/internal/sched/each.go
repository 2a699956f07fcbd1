// Package together runs work side by side, and shares it between the goroutines of a run.
package sched

import (
	"cmp"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Each runs work for every item at once, and waits for all of them: stopping
// the rest at a failure would break transfers that other images share. Unlike
// errgroup, it returns the earliest item's error, so reports do not depend on timing.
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

// Map is Each for work that gives a value. The values come even with an error.
func Map[T, V any](items []T, work func(item T) (V, error)) ([]V, error) {
	values := make([]V, len(items))
	return values, Each(items, func(i int, item T) (err error) {
		values[i], err = work(item)
		return err
	})
}

// All is Each for different jobs.
func All(jobs ...func() error) error {
	return Each(jobs, func(_ int, job func() error) error { return job() })
}

// Limit runs work for every item, at most n at once and begun in order, and waits for all.
func Limit[T any](n int, items []T, work func(i int, item T)) {
	var group errgroup.Group
	group.SetLimit(n)
	for i, item := range items {
		group.Go(func() error {
			work(i, item)
			return nil
		})
	}
	_ = group.Wait() // no work fails
}
