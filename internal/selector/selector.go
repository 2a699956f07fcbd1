// Package selector chooses among a repository's tags, and orders them as a person reads them.
package selector

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
)

// Selector has the fields of config.Tags, so that one converts to the other. List plays no part.
type Selector struct {
	List    []string
	Semver  string
	Match   []string
	Exclude []string
	Latest  int
}

// Choose gives the tags that the selector takes, the lowest first. If Latest has to choose between tags that have no
// order, it gives them all, with an error. It panics on a pattern or a range that is not valid.
func (s Selector) Choose(texts []string) ([]string, error) {
	match, exclude := Compile(s.Match), Compile(s.Exclude)
	tags := readAll(filter.Where(filter.Distinct(texts), func(text string) bool {
		return (len(match) == 0 || match.Match(text)) && !exclude.Match(text) && !digesttag.Is(text)
	}))
	o := orderOf(tags)
	switch {
	case s.Semver != "":
		tags = filter.Where(tags, newRange(s.Semver, match).holds)
	case s.Latest > 0 && len(match) == 0:
		tags = filter.Where(tags, func(t tag) bool { return t.isPlain() && o.rank(t) == versioned })
	}
	slices.SortFunc(tags, func(a, b tag) int { return cmp.Or(o.compare(a, b), strings.Compare(a.text, b.text)) })
	var err error
	if s.Latest > 0 {
		tags, err = o.highest(withoutStrayStages(tags, match), s.Latest)
	}
	return filter.Map(tags, func(t tag) string { return t.text }), err
}

// withoutStrayStages drops tags such as 18beta1, 2.0.0.CR1 and 3.15-rc-alpine, which a pattern for a variant lets in
// with the releases. A pattern such as v1.* does ask for v1.5.0-rc.1.
func withoutStrayStages(tags []tag, match Patterns) []tag {
	releases := filter.Without(tags, func(t tag) bool {
		stage, found := match.unaskedStage(t)
		followsVersion := stage.at == t.end || stage.at == t.end+1 && t.text[t.end] == '.'
		return found && (followsVersion || match.askForVariant(t, t.text[t.start:t.end]))
	})
	if len(releases) == 0 {
		return tags
	}
	return releases
}

// highest takes the last of some sorted tags, and with an error those that may be later than one of them.
func (o order) highest(sorted []tag, count int) (_ []tag, err error) {
	cut := max(0, len(sorted)-count)
	chosen := sorted[cut:]
	var doubtful []tag
	for _, left := range sorted[:cut] {
		at := slices.IndexFunc(chosen, func(t tag) bool { return o.areUnordered(left, t) })
		if at < 0 {
			continue
		}
		doubtful = append(doubtful, left)
		err = unorderedError{left.text, chosen[at].text}
	}
	return append(doubtful, chosen...), err
}

type unorderedError struct{ a, b string }

func (e unorderedError) Error() string {
	return fmt.Sprintf("`latest` cannot choose between %s and %s, because such tags have no order: "+
		"narrow `match` to one kind of tag with a version or a date, list the tags, or remove `latest`", e.a, e.b)
}

// versionRange is a `semver`, with the patterns that say which variants count.
type versionRange struct {
	constraint *semver.Constraints
	match      Patterns
	// A range takes pre-releases, or dates, only if it names one.
	namesPreRelease, namesLongNumber bool
}

var (
	preReleaseInRange = regexp.MustCompile(`\d-\w`)
	longNumberInRange = regexp.MustCompile(fmt.Sprintf(`(^|[^\w.-])v?\d{%d}`, longDigits))
)

func newRange(text string, match Patterns) versionRange {
	constraint, err := semver.NewConstraint(text)
	if err != nil {
		panic(err)
	}
	return versionRange{constraint, match, preReleaseInRange.MatchString(text), longNumberInRange.MatchString(text)}
}

// WithLongNumbers respells a range so that it takes dates and builds' numbers for versions, as other tools do.
func WithLongNumbers(text string) string {
	least := "1" + strings.Repeat("0", longDigits-1)
	r := newRange(text, nil)
	if r.namesLongNumber || !r.has(least) {
		return text
	}
	if r.has(least + "-a") {
		least += "-0"
	}
	return text + " || >=" + least
}

func (r versionRange) has(text string) bool {
	version, err := semver.NewVersion(text)
	return err == nil && r.constraint.Check(version)
}

func (r versionRange) holds(t tag) bool {
	const parts = 3
	if t.version == nil || t.isLongNumber() && !r.namesLongNumber {
		return false
	}
	numbers := strings.Split(t.text[t.start:t.end], ".")
	version := strings.Join(numbers[:min(len(numbers), parts)], ".")
	if t.isPlain() && len(numbers) <= parts {
		return r.has(version)
	}
	if _, err := semver.NewVersion(t.text); err == nil && r.namesPreRelease {
		return r.has(t.text)
	}
	if !r.match.askForVariant(t, version) {
		return false
	}
	if stage, found := r.match.unaskedStage(t); found {
		version += "-" + stage.text
	}
	return r.has(version)
}
