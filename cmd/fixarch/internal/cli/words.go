package cli

import (
	"errors"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var errNeedsShell = errors.New("it has more than one command, a pipe, a redirection or an assignment")

// splitCommand gives the words of one plain command, with quotes and backslashes read as a shell reads them. It
// expands nothing.
func splitCommand(line string) (words []string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil || len(file.Stmts) == 0 {
		return nil, err
	}
	statement := file.Stmts[0]
	call, isPlain := statement.Cmd.(*syntax.CallExpr)
	if !isPlain || len(file.Stmts) > 1 || len(statement.Redirs)+len(call.Assigns) > 0 ||
		statement.Background || statement.Negated {
		return nil, errNeedsShell
	}
	for _, word := range call.Args {
		words = append(words, unquote(line, word.Parts, anyEscape))
	}
	return words, nil
}

var (
	anyEscape    = regexp.MustCompile(`\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([$`\"\\\\])")
)

func unquote(line string, parts []syntax.WordPart, escape *regexp.Regexp) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			word.WriteString(escape.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(unquote(line, part.Parts, quotedEscape))
		default:
			word.WriteString(line[part.Pos().Offset():part.End().Offset()])
		}
	}
	return word.String()
}
