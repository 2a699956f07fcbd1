package config

import "github.com/fixarch/fixarch/internal/selector"

// IsSelector reports whether the tags must be chosen from the repository's.
func (t Tags) IsSelector() bool {
	return t.Semver != "" || len(t.Match) > 0 || len(t.Exclude) > 0 || t.Latest > 0
}

// Select applies the selector to a repository's tags, lowest version first. Where Latest would have to choose between
// tags that have no order, it gives them all. It panics on a pattern or range that Read would have refused.
func (t Tags) Select(tags []string) []string {
	chosen, _ := selector.Selector(t).Choose(tags)
	return chosen
}
