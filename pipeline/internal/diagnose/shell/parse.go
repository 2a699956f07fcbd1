package shell

import (
	"errors"
	"io"
	"regexp"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// source is a parsed text.
type source struct {
	file, text string
	// statements end before any that cannot be parsed, and err then says why.
	statements []*syntax.Stmt
	err        error
}

// carriageReturn stands in for one while a text is parsed. The parser drops them, and shells do not.
const carriageReturn = "\ue00d"

// mapKey matches the subscript in m[a.b]=1, ([a.b]=1) and ${m[a.b]}. The parser takes it for arithmetic.
var mapKey = regexp.MustCompile(`(\$\{[#!]?\w+)\[([^\]\["'\n@*]+)\]|([\w(\s])\[([^\]\["'\n]+)\](\+?=)`)

// load parses a text of the file that is being followed, once.
func (r *runner) load(text string) *source {
	if parsed := r.parsed[text]; parsed != nil {
		return parsed
	}
	parsed := &source{file: r.place.File, text: text}
	if r.spend(len(text) / 8) {
		parsed.statements, parsed.err = parse(strings.ReplaceAll(text, "\r", carriageReturn))
		r.parsed[text] = parsed
		r.sources = append(r.sources, parsed)
	}
	return parsed
}

// failsOnLineEndings reports whether carriage returns are all that is wrong with the syntax.
func (s *source) failsOnLineEndings() bool {
	if !strings.Contains(s.text, "\r\n") {
		return false
	}
	_, err := parse(strings.ReplaceAll(s.text, "\r\n", "\n"))
	return err == nil
}

func parse(text string) ([]*syntax.Stmt, error) {
	// bash's grammar covers nearly all of POSIX's, and scripts that say sh often use it.
	statements, err := parseAs(syntax.LangBash, text)
	if err == nil {
		return statements, nil
	}
	if all, err := parseAs(syntax.LangBash, mapKey.ReplaceAllString(text, `$1$3["$2$4"]$5`)); err == nil {
		return all, nil
	}
	if all, err := parseAs(syntax.LangPOSIX, text); err == nil {
		return all, nil
	}
	return statements, err
}

func parseAs(variant syntax.LangVariant, text string) (statements []*syntax.Stmt, failure error) {
	parser := syntax.NewParser(syntax.Variant(variant))
	for statement, err := range parser.StmtsSeq(shallow{strings.NewReader(text)}) {
		if err != nil {
			failure = err
		} else if failure == nil {
			statements = append(statements, statement)
		}
	}
	return statements, failure
}

// shallow stops the parser when its recursion gets too deep. The parser has no limit of
// its own, and a script of nothing but opening brackets would take a gigabyte of stack.
type shallow struct{ io.Reader }

func (s shallow) Read(buffer []byte) (int, error) {
	const maxFrames = 50_000
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errors.New("it is nested too deeply")
	}
	return s.Reader.Read(buffer)
}
