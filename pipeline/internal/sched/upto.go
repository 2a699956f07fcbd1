package sched

import "cmp"

// EachUpTo is Each with at most n items at once, for lists whose length a stranger chooses.
func EachUpTo[T any](n int, items []T, work func(i int, item T) error) error {
	failures := make([]error, len(items))
	Limit(n, items, func(i int, item T) { failures[i] = work(i, item) })
	return cmp.Or(failures...)
}
