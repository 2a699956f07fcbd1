package selector

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
)

// tag is a tag as a person reads it: in alpine-v15.10-rc2, alpine is the prefix, 15.10 the version, and the rest
// follows.
type tag struct {
	text   string
	prefix string
	// version has the first numbers, which dots join. They have no leading zeros, and may be of any length.
	version []string
	// rest has all that follows the version, but no commit.
	rest []token
	// start and end are the version's place in text.
	start, end int
	// commits has all of them, joined.
	commits string
}

// token is a run of digits or of letters.
type token struct {
	kind kind
	text string
	// at is its place in the tag.
	at int
}

// kind orders what may follow a version: 1.0-rc1, 1.0-alpine, 1.0, 1.0-r1, 1.0-1.
type kind int

const (
	preRelease kind = iota
	variant
	nothing
	revision
	number
)

var (
	// preReleaseWords are in the order of a release's stages.
	preReleaseWords = []string{
		"dev", "snapshot", "nightly", "canary", "ea", "a", "alpha", "b", "beta", "m", "pre", "preview", "cr", "rc",
	}
	revisionWords = []string{"r", "rev", "p", "patch", "post", "hotfix", "sp", "update"}
)

var (
	wordPattern    = regexp.MustCompile(`[^-_.]+`)
	tokenPattern   = regexp.MustCompile(`\d+|[a-zA-Z]+`)
	versionPattern = regexp.MustCompile(`\d+(\.\d+)*`)
	maskPattern    = regexp.MustCompile(`#+`)
	// pseudoPattern matches what follows the version in Go's name for a commit before that release.
	pseudoPattern = regexp.MustCompile(`^-0\.\d{14}-`)
	dayPattern    = regexp.MustCompile(`^(19|20)\d\d[-_]\d\d[-_]\d\d`)
	// namePattern matches the words whose digits count nothing.
	namePattern = regexp.MustCompile(
		`(?i)(amd|arm|aarch|riscv|loong|mips|ppc|x86_|x)64(v\d)?|arm(32)?v\d|s390|i[36]86|k[038]s`)
	hexPattern  = regexp.MustCompile(`^(sha|git|g)?([0-9a-f]{6,64})$`)
	datePattern = regexp.MustCompile(`^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d*|[a-f])$`)
)

// readAll reads tags together, since a commit can be made of digits alone: it then shows only by standing where other
// tags have theirs.
func readAll(texts []string) []tag {
	places := map[commitPlace]bool{}
	for _, text := range texts {
		for _, word := range hexWords(text) {
			places[word.place] = places[word.place] || word.isCommit
		}
	}
	return filter.Map(texts, func(text string) tag {
		masked := []byte(text)
		for _, word := range hexWords(text) {
			if places[word.place] {
				copy(masked[word.start:], strings.Repeat("#", word.place.length))
			}
		}
		return read(text, string(masked))
	})
}

// commitPlace is a word's length, and what stands before it apart from digits.
type commitPlace struct {
	before string
	length int
}

type hexWord struct {
	start int
	place commitPlace
	// isCommit means that it can be nothing else.
	isCommit bool
}

// commitLength is how far git shortens a commit.
const commitLength = 7

// hexWords lists the words of a tag that may be commits.
func hexWords(text string) (words []hexWord) {
	for _, span := range wordPattern.FindAllStringIndex(text, -1) {
		word := text[span[0]:span[1]]
		match := hexPattern.FindStringSubmatch(word)
		if match == nil || datePattern.MatchString(match[2]) {
			continue
		}
		// A short one is told from a build's number, such as b10234, by changing between letters and digits again.
		runs := len(tokenPattern.FindAllString(match[2], -1))
		isCommit := runs > 2 || len(match[2]) >= commitLength && strings.ContainsAny(word, "abcdefg")
		place := commitPlace{versionPattern.ReplaceAllString(text[:span[0]], ""), len(word)}
		words = append(words, hexWord{span[0], place, isCommit})
	}
	return words
}

// read takes a tag, and the same with # over its commits.
func read(text, masked string) tag {
	t := tag{text: text}
	for _, span := range maskPattern.FindAllStringIndex(masked, -1) {
		t.commits += text[span[0]:span[1]]
	}
	span := versionSpan(masked)
	if span == nil {
		return t
	}
	t.start, t.end = span[0], span[1]
	t.prefix = strings.Trim(strings.TrimSuffix(strings.ToLower(masked[:t.start]), "v"), "-_.#")
	if t.prefix == "" && masked[0] == '#' {
		t.prefix = "#" // a commit of any length
	}
	t.version = filter.Map(strings.Split(masked[t.start:t.end], "."), withoutZeros)
	for _, span := range tokenPattern.FindAllStringIndex(masked[t.end:], -1) {
		t.rest = append(t.rest, readToken(masked, t.end+span[0], t.end+span[1]))
	}
	return t
}

// versionSpan finds the first numbers that count. Those that end a word, as in ubi9-1.2, yield to a later version.
func versionSpan(text string) []int {
	plain := namePattern.ReplaceAllStringFunc(text, func(name string) string { return strings.Repeat("x", len(name)) })
	spans := versionPattern.FindAllStringIndex(plain, -1)
	for i, span := range spans {
		before := strings.TrimSuffix(strings.ToLower(plain[:span[0]]), "v")
		isDotted := strings.Contains(plain[span[0]:span[1]], ".")
		if !endsInLetter(before) && (i == 0 || isDotted) {
			return span
		}
		if i == 0 && isDotted && !strings.HasPrefix(plain[span[1]:], "-v") {
			return span
		}
	}
	if len(spans) == 0 {
		return nil
	}
	return spans[0]
}

func readToken(text string, start, end int) token {
	word := strings.ToLower(text[start:end])
	followsDigit := isDigit(text[start-1])
	precedesDigit := end < len(text) && isDigit(text[end])
	t := token{kind: variant, text: word, at: start}
	switch {
	case isDigit(word[0]) && strings.HasPrefix(text[end:], "bit"): // a variant
	case isDigit(word[0]):
		t.kind, t.text = number, withoutZeros(word)
	// One letter is a stage only in 3.13.0b1 and 4.0.0-M1. In 8u392-b08 it is a build, and in 1.1.1a a revision.
	case slices.Contains(preReleaseWords, word) && (len(word) > 1 || precedesDigit && followsDigit != (word == "m")):
		t.kind = preRelease
	case followsDigit, slices.Contains(revisionWords, word):
		t.kind = revision
	}
	return t
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func endsInLetter(lower string) bool {
	return lower != "" && 'a' <= lower[len(lower)-1] && lower[len(lower)-1] <= 'z'
}

func withoutZeros(digits string) string { return strings.TrimLeft(digits, "0") }

// longDigits is the least length of a number that, on its own, is a date or a build.
const longDigits = 5

// isLongNumber reports whether the tag has a date or a build's number in the place of a version.
func (t tag) isLongNumber() bool { return len(t.version) == 1 && t.end-t.start >= longDigits }

// startsWithOtherNumber reports whether the first number is a date's year or a part of a word, as in 3rdparty.
func (t tag) startsWithOtherNumber() bool {
	startsWord := len(t.rest) > 0 && t.rest[0].at == t.end && t.rest[0].kind != preRelease
	return len(t.version) == 1 && (startsWord || dayPattern.MatchString(t.text[t.start:]))
}

func (t tag) isPreRelease() bool {
	isStage := func(word token) bool { return word.kind == preRelease }
	return slices.ContainsFunc(t.rest, isStage) || pseudoPattern.MatchString(t.text[t.end:])
}

func (t tag) startsWithVersion() bool { return t.version != nil && t.prefix == "" }

// isPlain reports whether the tag is a version and no more, but for an image's revision as in 3.5.21-0.
func (t tag) isPlain() bool {
	hasRevision := len(t.rest) == 1 && t.rest[0].kind == number && t.text[t.end] == '-'
	return t.startsWithVersion() && t.commits == "" && (t.end == len(t.text) || hasRevision)
}
