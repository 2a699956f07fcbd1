// Package filter has the slice operations that package slices lacks.
package filter

import (
	"cmp"
	"slices"
)

// Where copies the items that pass, and leaves the slice itself alone.
func Where[T any](items []T, keep func(T) bool) []T {
	return Without(items, func(item T) bool { return !keep(item) })
}

// Without copies the items that do not match, and leaves the slice itself alone.
func Without[T any](items []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), drop)
}

// Map gives what a function makes of each item.
func Map[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

// AppendNew appends the items that a short list does not have yet.
func AppendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Distinct copies the first of each item, in the order of a list that may be long.
func Distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// SortedSet copies the lists' items in order, each once.
func SortedSet[T cmp.Ordered](lists ...[]T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// GroupBy splits items by a key. It keeps the order of the items, and of the groups' first items.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	at := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, found := at[key]; !found {
			at[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[at[key]] = append(groups[at[key]], item)
	}
	return groups
}
