package resolve

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/selector"
)

var (
	tagPart = regexp.MustCompile(`[^-_.]+`)
	// countingPart is a part of a tag that goes up from release to release. Others may have digits too, as arm64 has.
	countingPart = regexp.MustCompile(`^(v|r|rc|alpha|beta)?\d+(T\d+)?Z?$`)
	digits       = regexp.MustCompile(`\d+`)
)

// dateDigits is the least length of a number that is a date or a build, and no part of a version.
const dateDigits = 6

// formOf gives a tag with a mark in the place of each number that counts, and those numbers.
func formOf(tag string) (form string, numbers []string) {
	return tagPart.ReplaceAllStringFunc(tag, func(part string) string {
		if !countingPart.MatchString(part) {
			return part
		}
		return digits.ReplaceAllStringFunc(part, func(number string) string {
			numbers = append(numbers, strings.TrimLeft(number, "0"))
			return strings.Repeat("#", max(1, len(number)/dateDigits*len(number)))
		})
	}), numbers
}

func compareNumbers(a, b []string) int { return slices.CompareFunc(a, b, selector.CompareNumbers) }

// Forms has a repository's tags by their form, each from the lowest to the highest.
type Forms map[string][]numbered

type numbered struct {
	tag     string
	numbers []string
}

// FormsOf sorts tags into their forms.
func FormsOf(tags []string) Forms {
	forms := Forms{}
	for _, tag := range tags {
		if form, numbers := formOf(tag); len(numbers) > 0 {
			forms[form] = append(forms[form], numbered{tag, numbers})
		}
	}
	for _, same := range forms {
		slices.SortFunc(same, func(a, b numbered) int {
			return cmp.Or(compareNumbers(a.numbers, b.numbers), strings.Compare(a.tag, b.tag))
		})
	}
	return forms
}

// Newer lists the tags that differ from one only in their numbers, and are higher. The highest comes first.
func (f Forms) Newer(tag string) (newer []string) {
	form, numbers := formOf(tag)
	for _, other := range slices.Backward(f[form]) {
		if compareNumbers(other.numbers, numbers) <= 0 {
			break
		}
		newer = append(newer, other.tag)
	}
	return newer
}
