package report

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
)

// oldCommand starts a workflow command wherever it stands in a line of a CI log.
const oldCommand = "##["

// Inert makes text safe for a terminal and a CI log. It keeps line breaks.
func Inert(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return guardLines(strings.Join(lines, "\n"))
}

// oneLine writes active characters, line breaks among them, as Go would quote them.
func oneLine(line string) string {
	var out strings.Builder
	for _, r := range line {
		switch {
		case r == '\t':
			out.WriteByte(' ')
		case text.IsActive(r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
	}
	return breakCommands.Replace(out.String())
}

var breakCommands = strings.NewReplacer(oldCommand, `##\[`, "##vso[", `##vso\[`)

var commandStart = regexp.MustCompile(`(?m)^([\s\pZ]*)::`)

// guardLines comes last, since wrapping can bring any word to the start of a line.
func guardLines(text string) string { return commandStart.ReplaceAllString(text, `$1\::`) }

var markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>|#~&!$]")

// inertMarkdown also keeps GitHub from making links and mentions of it.
func inertMarkdown(text string) string {
	const breaker = "&#8203;"
	text = markdownSyntax.ReplaceAllString(oneLine(text), `\$0`)
	return strings.NewReplacer("@", "@"+breaker, "://", `\://`, "www.", `www\.`, `\#`, `\#`+breaker).Replace(text)
}

func codeSpan(text string) string {
	if text == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(oneLine(text)) + "`"
}
