package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const defaultIFS = " \t\n"

func concatenate(a, b Word) Word {
	if !a.Known || !b.Known || len(a.Text)+len(b.Text) > maxWordBytes {
		return Word{}
	}
	return Word{Text: a.Text + b.Text, Known: true, overridable: a.overridable || b.overridable}
}

// joined puts spaces between words.
func joined(words []Word) Word {
	text := Literal("")
	for i, word := range words {
		if i > 0 {
			text = concatenate(text, Literal(" "))
		}
		text = concatenate(text, word)
	}
	return text
}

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
			r.spend(1 + len(text.Text)/256)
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
			return Word{}
		}
		return Literal(unescape(p.Value, quoted))
	case *syntax.SglQuoted:
		if !p.Dollar {
			return Literal(p.Value)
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

// substitute gives what some statements print, if that is one known line.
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
		return Word{}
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
	var bare, literal bool
	for _, part := range word.Parts {
		switch p := part.(type) {
		case *syntax.Lit:
			literal = true
			if strings.ContainsAny(p.Value, "*?[{") && word.Lit() != "[" {
				return anyWords()
			}
		case *syntax.SglQuoted:
			literal = true
		case *syntax.DblQuoted:
			literal = true
			if slices.ContainsFunc(p.Parts, isList) {
				return anyWords()
			}
		default:
			bare = true
		}
	}
	value := r.value(word, Possible)
	if !bare {
		return []Word{value}
	}
	// Only the unquoted parts are split, so a mixed word with a space in it is not known.
	mixed := literal && strings.ContainsAny(value.Text, defaultIFS)
	if !value.Known || mixed || strings.ContainsAny(value.Text, "*?[") || !r.lookup("IFS").is(defaultIFS) {
		return anyWords()
	}
	if literal {
		return []Word{value}
	}
	var fields []Word
	for field := range strings.FieldsSeq(value.Text) {
		fields = append(fields, Word{Text: field, Known: true, overridable: value.overridable})
	}
	return fields
}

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
