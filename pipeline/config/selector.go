package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
)

// IsSelector reports whether the tags must be chosen from the repository's.
func (t Tags) IsSelector() bool {
	return t.Semver != "" || len(t.Match) > 0 || len(t.Exclude) > 0 || t.Latest > 0
}

// Select applies the selector to a repository's tags, lowest version first.
// It panics on a pattern or range that Read would have refused.
func (t Tags) Select(tags []string) []string {
	match, exclude := compileAll(t.Match), compileAll(t.Exclude)
	inRange := func(release) bool { return true }
	switch {
	case t.Semver != "":
		constraint, err := semver.NewConstraint(t.Semver)
		if err != nil {
			panic(err)
		}
		inRange = func(r release) bool { return r.version != nil && constraint.Check(r.version) }
	case t.Latest > 0 && len(match) == 0:
		inRange = func(r release) bool { return r.version != nil && r.version.Prerelease() == "" }
	}
	var chosen []release
	for _, tag := range tags {
		matches := func(pattern *regexp.Regexp) bool { return matchesWhole(pattern, tag) }
		wanted := len(match) == 0 || slices.ContainsFunc(match, matches)
		if !wanted || digesttag.Is(tag) || slices.ContainsFunc(exclude, matches) {
			continue
		}
		if r := parseRelease(tag); inRange(r) {
			chosen = append(chosen, r)
		}
	}
	slices.SortFunc(chosen, compareReleases)
	chosen = slices.CompactFunc(chosen, func(a, b release) bool { return a.tag == b.tag })
	if t.Latest > 0 {
		chosen = chosen[max(0, len(chosen)-t.Latest):]
	}
	return filter.Map(chosen, func(r release) string { return r.tag })
}

// compileAll compiles patterns for matchesWhole, as they were typed. Anchors around one could become part of it, as
// after \Q.
func compileAll(patterns []string) (compiled []*regexp.Regexp) {
	for _, pattern := range patterns {
		expression := regexp.MustCompile(pattern)
		expression.Longest()
		compiled = append(compiled, expression)
	}
	return compiled
}

func matchesWhole(longest *regexp.Regexp, tag string) bool {
	return slices.Equal(longest.FindStringIndex(tag), []int{0, len(tag)})
}

// release is a tag read as a version. In 3.5.21-0 the 0 is an image revision,
// where semver would see a pre-release.
type release struct {
	tag      string
	version  *semver.Version
	revision int
}

func parseRelease(tag string) release {
	r := release{tag: tag}
	text := tag
	if base, suffix, found := strings.Cut(tag, "-"); found {
		if revision, err := strconv.Atoi(suffix); err == nil {
			text = base
			r.revision = revision
		}
	}
	// A date or a commit made of digits is no version.
	if base, _, _ := strings.Cut(text, "-"); strings.Contains(base, ".") || len(base) <= 4 {
		r.version, _ = semver.NewVersion(text)
	}
	return r
}

func compareReleases(a, b release) int {
	switch {
	case a.version != nil && b.version != nil:
		return cmp.Or(a.version.Compare(b.version), cmp.Compare(a.revision, b.revision), strings.Compare(a.tag, b.tag))
	case a.version != nil:
		return 1
	case b.version != nil:
		return -1
	}
	return strings.Compare(a.tag, b.tag)
}
