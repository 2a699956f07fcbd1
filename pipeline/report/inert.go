package report

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
)

// Inert makes text safe for a terminal and a CI log. It keeps line breaks.
func Inert(s string) string { return text.Inert(s) }

var markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>|#~&!$]")

// inertMarkdown escapes Markdown's syntax, and keeps GitHub from making links and mentions.
func inertMarkdown(s string) string {
	const breaker = "&#8203;"
	s = markdownSyntax.ReplaceAllString(text.OneLine(s), `\$0`)
	return strings.NewReplacer("@", "@"+breaker, "://", `\://`, "www.", `www\.`, `\#`, `\#`+breaker).Replace(s)
}

func codeSpan(s string) string {
	if s == "" {
		return ""
	}
	return "`" + strings.NewReplacer("`", `\x60`, "|", `\x7c`).Replace(text.OneLine(s)) + "`"
}
