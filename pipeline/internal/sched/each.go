package sched

import (
	"cmp"

	"golang.org/x/sync/errgroup"
)

// Each runs work for every item at once, and waits for all of them: stopping
// the rest at a failure would break transfers that other images share. Unlike
// errgroup, it returns the earliest item's error, so reports do not depend on timing.
func Each[T any](items []T, work func(i int, item T) error) error {
	return EachUpTo(len(items), items, work)
}

// EachUpTo is Each with at most n items at once, for lists whose length a stranger chooses.
func EachUpTo[T any](n int, items []T, work func(i int, item T) error) error {
	if len(items) == 1 {
		return work(0, items[0])
	}
	failures := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(n)
	for i, item := range items {
		group.Go(func() error {
			failures[i] = work(i, item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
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
