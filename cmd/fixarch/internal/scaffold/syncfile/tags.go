package syncfile

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/selector"
	"github.com/fixarch/fixarch/pipeline/config"
)

// allTags selects every tag. That includes those which hold signatures, which fixarch carries as attachments.
func (r *reader) allTags() config.Tags {
	r.out.Attachments = true
	return config.Tags{Match: []string{".*"}}
}

func (r *reader) regsyncTags(set *document.Node) config.Tags {
	r.noteRest(set, "allow", "deny", "semverRange")
	var ranges []string
	for _, n := range r.texts(set.Get("semverRange")) {
		if text, err := regsyncRange(n.Value); err != nil {
			r.fail(n, "%q is not a version range: %v", n.Value, err)
		} else if text != "" {
			ranges = append(ranges, text)
		}
	}
	tags := config.Tags{Match: r.regsyncPatterns(set.Get("allow")), Exclude: r.regsyncPatterns(set.Get("deny"))}
	if len(ranges) > 0 {
		tags.Semver = selector.WithLongNumbers(strings.Join(ranges, " || "))
	}
	return tags
}

// regsyncPatterns translates allow or deny. regsync puts ^ and $ around a pattern without brackets: a|b means ^a or b$.
func (r *reader) regsyncPatterns(list *document.Node) (patterns []string) {
	for _, n := range r.texts(list) {
		if pattern, ok := r.pattern(n); ok {
			pattern = "^" + strings.TrimPrefix(pattern, "^")
			patterns = append(patterns, r.inFull(n, cutEndAnchor(pattern)+"$")...)
		}
	}
	return patterns
}

// quoteOrEscape matches a \Q with the text that it quotes, or any other escape.
var quoteOrEscape = regexp.MustCompile(`(?s)\\Q.*?(\\E|$)|\\.`)

// pattern gives a regular expression with its quotes written out, since one that is open takes in whatever follows.
func (r *reader) pattern(n *document.Node) (_ string, ok bool) {
	if _, err := regexp.Compile(n.Value); err != nil {
		r.fail(n, "%q is not a regular expression: %v", n.Value, err)
		return "", false
	}
	return quoteOrEscape.ReplaceAllStringFunc(n.Value, func(escape string) string {
		if quoted, found := strings.CutPrefix(escape, `\Q`); found {
			return regexp.QuoteMeta(strings.TrimSuffix(quoted, `\E`))
		}
		return escape
	}), true
}

// inFull turns a pattern that is searched for in a tag into one that matches the whole tag. It gives none if that is
// past the limits of a regular expression.
func (r *reader) inFull(n *document.Node, pattern string) []string {
	full := ".*(?:" + pattern + ").*"
	if !hasOuterAlternatives(pattern) && !repeatedAnchor.MatchString(pattern) {
		full = padded(pattern)
	}
	if _, err := regexp.Compile(full); err != nil {
		r.fail(n, "%q cannot be made to match a whole tag (%v): write it more simply", n.Value, err)
		return nil
	}
	return []string{full}
}

// padded drops each anchor, and puts .* at an end that has none.
func padded(pattern string) string {
	pattern, anchored := strings.CutPrefix(pattern, "^")
	if !anchored {
		pattern = ".*" + pattern
	}
	if bare := cutEndAnchor(pattern); bare != pattern {
		return bare
	}
	return pattern + ".*"
}

// cutEndAnchor drops a last dollar sign, unless it is escaped.
func cutEndAnchor(pattern string) string {
	bare := strings.TrimSuffix(pattern, "$")
	if backslashes := len(bare) - len(strings.TrimRight(bare, `\`)); backslashes%2 == 1 {
		return pattern
	}
	return bare
}

var (
	repeatedAnchor = regexp.MustCompile(`^\^[*+?{]`)
	escapeOrClass  = regexp.MustCompile(`\\.|\[\^?\]?(\[:\^?\w+:\]|\\.|[^\]])*\]`)
)

func hasOuterAlternatives(pattern string) bool {
	depth := 0
	for _, c := range escapeOrClass.ReplaceAllString(pattern, "") {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '|' && depth == 0:
			return true
		}
	}
	return false
}

// regsyncRange spells a range out. To regsync 1.2 is exactly 1.2.0, and a pre-release is a version like any other.
func regsyncRange(text string) (string, error) {
	var terms []string
	for _, term := range strings.Fields(text) {
		number := strings.TrimLeft(term, "<>=^~")
		version, err := semver.NewVersion(number)
		if err != nil {
			return "", err
		}
		switch operator := strings.TrimSuffix(term, number); {
		case operator == "^" && version.Major() > 0:
			terms = append(terms, fmt.Sprintf(">=%s <%d.0.0", version, version.Major()+1))
		case operator == "~" || operator == "^" && version.Minor() > 0:
			terms = append(terms, fmt.Sprintf(">=%s <%d.%d.0", version, version.Major(), version.Minor()+1))
		case operator == "^":
			terms = append(terms, fmt.Sprintf(">=%s <0.0.%d", version, version.Patch()+1))
		default:
			terms = append(terms, operator+version.String())
		}
	}
	if len(terms) == 0 {
		return "", nil
	}
	// A term with a pre-release lets pre-releases into the whole range.
	text = strings.Join(append(terms, ">=0.0.0-0"), " ")
	_, err := semver.NewConstraint(text)
	return text, err
}

var namesPreRelease = regexp.MustCompile(`\d-\w`)

func (r *reader) skopeoRange(n *document.Node) config.Tags {
	if _, err := semver.NewConstraint(n.Value); err != nil {
		r.fail(n, "%q is not a version range: %v", n.Value, err)
		return config.Tags{}
	}
	tags := config.Tags{Semver: selector.WithLongNumbers(n.Value)}
	// To skopeo 3.5.21-0 is a pre-release, and to fixarch it is a release.
	if !namesPreRelease.MatchString(n.Value) {
		tags.Exclude = []string{`.*-\d+`}
	}
	return tags
}
