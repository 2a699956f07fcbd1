package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/fixarch/fixarch/internal/filter"
)

// isActive reports whether a character could move the cursor, or hide or reorder text.
func isActive(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) }

// breakCommands respells the bracket of what starts a workflow command wherever it stands in a line of a CI log.
func breakCommands(text, bracket string) string {
	text = strings.ReplaceAll(text, "##[", "##"+bracket)
	return strings.ReplaceAll(text, "##vso[", "##vso"+bracket)
}

// Inert makes text safe for a terminal and a CI log. It keeps line breaks.
func Inert(text string) string {
	lines := filter.Map(strings.Split(text, "\n"), OneLine)
	return GuardLines(strings.Join(lines, "\n"))
}

// OneLine writes active characters, line breaks among them, as Go would quote them.
func OneLine(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case isActive(r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
	}
	return breakCommands(out.String(), `\[`)
}

// Flat is OneLine for prose, whose line breaks and runs of white space become single spaces.
func Flat(prose string) string { return OneLine(strings.Join(strings.Fields(prose), " ")) }

var commandStart = regexp.MustCompile(`(?m)^([\s\pZ]*)::`)

// GuardLines keeps any line from starting a workflow command. It comes last, since wrapping can bring any word to
// the start of a line.
func GuardLines(text string) string { return commandStart.ReplaceAllString(text, `$1\::`) }

// InertJSON changes how the strings of an encoded document are spelled, and not what they hold.
func InertJSON(document string) string {
	var out strings.Builder
	for _, r := range breakCommands(document, `\u005b`) {
		if r == '\n' || !isActive(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
