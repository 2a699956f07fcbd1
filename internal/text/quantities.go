package text

import (
	"fmt"
	"strings"
)

// Size words a number of bytes.
func Size(bytes int64) string {
	if bytes < 1000 {
		return fmt.Sprint(bytes, " B")
	}
	value := float64(bytes) / 1000
	prefixes := "kMGTPE"
	for ; value >= 999.95; value /= 1000 {
		prefixes = prefixes[1:]
	}
	return fmt.Sprintf("%.1f %cB", value, prefixes[0])
}

// FirstFew keeps the start of a long list, and adds an item that counts the rest.
func FirstFew(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}

// SomeOf is FirstFew as part of a sentence.
func SomeOf(items []string, most int) string { return strings.Join(FirstFew(items, most), ", ") }

// Plural words a count of a noun whose plural ends in s.
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
