package text

import (
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"
)

// widths measures characters without regard to the locale, so that text is laid out in the same way everywhere.
var widths = &runewidth.Condition{}

// Width is the number of a terminal's columns that a line takes.
func Width(line string) int { return widths.StringWidth(line) }

// KeepEnd gives the end of a line that fits in width columns.
func KeepEnd(line string, width int) string { return widths.TruncateLeft(line, Width(line)-width, "") }

var wordOrCommand = regexp.MustCompile("(?:`[^`\n]*`|\\S)+")

// Words splits text at white space. A command in backticks is one word, so that it can be copied.
func Words(text string) []string { return wordOrCommand.FindAllString(text, -1) }

// SplitAny splits text at each run of the separators.
func SplitAny(text, separators string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) })
}

// Wrap fills lines of at most width columns. A word that is wider has a line to itself.
func Wrap(words []string, width int) (lines []string) {
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && Width(lines[last])+1+Width(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
