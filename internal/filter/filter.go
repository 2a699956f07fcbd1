// Package filter has the one slice operation that package slices lacks.
package filter

import "slices"

// Where copies the items that pass, and leaves the slice itself alone.
func Where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
