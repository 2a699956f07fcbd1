package selector

import (
	"cmp"
	"slices"
	"strings"
)

// order compares the tags of one repository.
type order struct {
	// hasDotted means that some are like 1.2. Beside those, a date or a build's number is no version.
	hasDotted bool
	// hasShort means that some are like 21, and no build's number leads on from there. Beside those, a date or a
	// commit of digits is no version.
	hasShort bool
}

func orderOf(tags []tag) order {
	isDotted := func(t tag) bool { return t.startsWithVersion() && len(t.version) > 1 }
	isShort := func(t tag) bool { return t.isPlain() && !t.isLongNumber() }
	isBuild := func(t tag) bool { return t.isPlain() && t.isLongNumber() && t.end-t.start < commitLength }
	return order{
		hasDotted: slices.ContainsFunc(tags, isDotted),
		hasShort:  slices.ContainsFunc(tags, isShort) && !slices.ContainsFunc(tags, isBuild),
	}
}

// The ranks of tags, from the lowest.
const (
	unnumbered = iota
	numbered
	versioned
)

func (o order) rank(t tag) int {
	switch {
	case t.version == nil:
		return unnumbered
	case !t.startsWithVersion(),
		(o.hasDotted || o.hasShort) && t.isLongNumber(),
		o.hasDotted && t.startsWithOtherNumber():
		return numbered
	}
	return versioned
}

// compare gives 0 where the tags' numbers and words do not say which is higher.
func (o order) compare(a, b tag) int {
	if byRank := cmp.Compare(o.rank(a), o.rank(b)); byRank != 0 {
		return byRank
	}
	if byVersion := comparePadded(a.version, b.version, "", CompareNumbers); byVersion != 0 {
		return byVersion
	}
	return cmp.Or(
		belowIf(a.isPreRelease(), b.isPreRelease()),
		comparePadded(a.rest, b.rest, token{kind: nothing}, compareTokens),
		belowIf(a.commits != "", b.commits != ""),
	)
}

// belowIf orders two tags by something that puts a tag lower.
func belowIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// areUnordered reports whether nobody could tell from two tags which is the later.
func (o order) areUnordered(a, b tag) bool {
	switch {
	case o.rank(a) != o.rank(b):
		return false
	case o.rank(a) == unnumbered, a.prefix != b.prefix && o.compare(a, b) != 0:
		return true
	}
	return a.commits != b.commits && o.compare(a, b) == 0
}

func comparePadded[T any](a, b []T, padding T, compare func(T, T) int) int {
	at := func(list []T, i int) T {
		if i < len(list) {
			return list[i]
		}
		return padding
	}
	for i := range max(len(a), len(b)) {
		if result := compare(at(a, i), at(b, i)); result != 0 {
			return result
		}
	}
	return 0
}

// CompareNumbers compares two numbers of any length, which have no leading zeros.
func CompareNumbers(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func compareTokens(a, b token) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == number:
		return CompareNumbers(a.text, b.text)
	case a.kind == preRelease:
		return cmp.Compare(slices.Index(preReleaseWords, a.text), slices.Index(preReleaseWords, b.text))
	}
	return strings.Compare(a.text, b.text)
}
