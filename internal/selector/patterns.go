package selector

import (
	"regexp"
	"slices"
)

// Patterns are regular expressions that must match a text in full.
type Patterns []*regexp.Regexp

// Compile panics on a pattern that is not valid. It compiles each as it was typed, since anchors around one could
// become part of it, as after \Q.
func Compile(patterns []string) (compiled Patterns) {
	for _, pattern := range patterns {
		expression := regexp.MustCompile(pattern)
		expression.Longest()
		compiled = append(compiled, expression)
	}
	return compiled
}

// Match reports whether any of the patterns matches the whole text.
func (p Patterns) Match(text string) bool {
	return slices.ContainsFunc(p, func(longest *regexp.Regexp) bool {
		return slices.Equal(longest.FindStringIndex(text), []int{0, len(text)})
	})
}

// askFor reports whether a word of a tag is among the reasons that it matches: with other letters there, it would not.
func (p Patterns) askFor(t tag, word token) bool {
	other := []byte(t.text)
	for i := range len(word.text) {
		other[word.at+i] = 'q'
	}
	return len(p) > 0 && !p.Match(string(other))
}

// askForVariant reports whether the patterns want more of a tag than its version: a word of it, or its form.
func (p Patterns) askForVariant(t tag, version string) bool {
	if len(p) == 0 {
		return false
	}
	isAsked := func(word token) bool { return word.kind != number && p.askFor(t, word) }
	return !p.Match(version) && !p.Match("v"+version) || slices.ContainsFunc(t.rest, isAsked)
}

// unaskedStage finds the word that makes a tag a pre-release, unless the patterns ask for that word.
func (p Patterns) unaskedStage(t tag) (_ token, found bool) {
	for _, word := range t.rest {
		if word.kind == preRelease && !p.askFor(t, word) {
			return word, true
		}
	}
	return token{}, false
}
