package shell

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/fixarch/fixarch/internal/text"
)

const defaultIFS = " \t\n"

// value expands a word that is not split, as in an assignment. A command substitution in it has the given certainty.
func (r *runner) value(word *syntax.Word, certainty Certainty) Word {
	if word == nil {
		return Literal("")
	}
	return r.parts(word.Parts, false, certainty)
}

func (r *runner) parts(parts []syntax.WordPart, quoted bool, certainty Certainty) Word {
	text := Literal("")
	r.nest(func() {
		for _, part := range parts {
			text = concatenate(text, r.part(part, quoted, certainty))
			r.spend(1 + (len(text.Text)+len(text.readings))/256)
		}
	})
	if r.err != nil {
		return Word{}
	}
	return text
}

func (r *runner) part(part syntax.WordPart, quoted bool, certainty Certainty) Word {
	switch p := part.(type) {
	case *syntax.Lit:
		if !quoted && strings.HasPrefix(p.Value, "~") {
			return concatenate(Word{}, Literal(strings.TrimLeft(p.Value, "~")))
		}
		return Literal(unescape(asWritten(p.Value), quoted))
	case *syntax.SglQuoted:
		if !p.Dollar {
			return Literal(asWritten(p.Value))
		}
	case *syntax.DblQuoted:
		return r.parts(p.Parts, true, certainty)
	case *syntax.ParamExp:
		return r.parameter(p)
	case *syntax.CmdSubst:
		return r.substitute(p.Stmts, certainty)
	case *syntax.ProcSubst:
		r.substitute(p.Stmts, Possible)
	case *syntax.ArithmExp:
		r.forgetNamesIn(p)
	}
	return Word{}
}

func asWritten(parsed string) string { return strings.ReplaceAll(parsed, carriageReturn, "\r") }

func unescape(text string, quoted bool) string {
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!quoted || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

// substitute gives what some statements print, if that is one known line. Otherwise each line is a reading.
func (r *runner) substitute(statements []*syntax.Stmt, certainty Certainty) Word {
	var output []Word
	outer := r.output
	r.output = &output
	r.subshell(certainty, func(sub *runner, at position) {
		sub.errexit = false // bash does not hand it down
		sub.statements(statements, at)
	})
	r.output = outer
	if len(output) != 1 {
		return Either(output...)
	}
	return output[0]
}

// fields expands a command's words to its arguments.
func (r *runner) fields(words []*syntax.Word) (fields []Word) {
	for _, word := range words {
		fields = append(fields, r.split(word)...)
		if len(fields) > maxWords {
			return append(fields[:maxWords], Word{Many: true})
		}
	}
	r.spend(len(fields) / 16)
	return fields
}

func (r *runner) split(word *syntax.Word) []Word {
	if isAllArguments(word) {
		return r.args
	}
	var bare, literal, glob, list bool
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.Lit:
			literal = true
			glob = glob || strings.ContainsAny(p.Value, "*?[{") && word.Lit() != "["
		case *syntax.SglQuoted:
			literal = true
		case *syntax.DblQuoted:
			literal = true
			list = list || slices.ContainsFunc(p.Parts, isList)
		default:
			bare = true
		}
	}
	value := r.value(word, Possible)
	switch {
	case glob:
		return many(value.transformed(markGlob))
	case list && (!value.Known || len(r.args) != 1 || bare):
		return many(value)
	case !bare:
		return []Word{value}
	case !r.lookup("IFS").is(defaultIFS), strings.ContainsAny(value.Text, "*?["), !value.Known:
		return many(value.transformed(markGlob))
	case literal && strings.ContainsAny(value.Text, defaultIFS):
		return many(value) // only its unquoted parts are split
	case literal:
		return []Word{value}
	}
	var fields []Word
	for _, field := range text.SplitAny(value.Text, defaultIFS) {
		fields = append(fields, Word{Text: field, Known: true, overridable: value.overridable})
	}
	return fields
}

var wildcard = regexp.MustCompile(`[*?]+|\[[^\]]*\]|\{[^}]*\}`)

func markGlob(reading string) string { return wildcard.ReplaceAllString(reading, Star) }

// isAllArguments recognises "$@".
func isAllArguments(word *syntax.Word) bool {
	if len(word.Parts) != 1 {
		return false
	}
	quoted, isQuoted := word.Parts[0].(*syntax.DblQuoted)
	if !isQuoted || len(quoted.Parts) != 1 {
		return false
	}
	p, isParameter := quoted.Parts[0].(*syntax.ParamExp)
	return isParameter && isList(p) && p.Index == nil && p.Exp == nil && p.Slice == nil && !isIndirect(p)
}

// isList reports whether a part may give several words even between quotes.
func isList(part syntax.WordPart) bool {
	p, isParameter := part.(*syntax.ParamExp)
	if !isParameter || p.Param == nil {
		return false
	}
	return p.Param.Value == "@" || p.Index != nil && p.Param.Value != "BASH_SOURCE"
}
