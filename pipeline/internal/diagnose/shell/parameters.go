package shell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// maxTrimBytes bounds the values that a pattern is trimmed from, since each length is tried.
const maxTrimBytes = 512

// isIndirect reports whether an expansion is of a form that is not followed.
func isIndirect(p *syntax.ParamExp) bool {
	return p.Param == nil || p.Excl || p.Length || p.Repl != nil
}

func (r *runner) parameter(p *syntax.ParamExp) Word {
	if isIndirect(p) {
		return Word{}
	}
	name := p.Param.Value
	v := r.special(name)
	if index, isWord := p.Index.(*syntax.Word); p.Index != nil && (!isWord || index.Lit() != "0") {
		return Either(v.Word)
	}
	switch {
	case p.Slice != nil:
		return firstCharacter(v.Word, p.Slice)
	case p.Exp == nil:
		return v.Word
	}
	switch p.Exp.Op {
	case syntax.RemSmallPrefix, syntax.RemLargePrefix, syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		return r.trim(v.Word, p.Exp)
	default:
		return r.withDefault(name, v, p.Exp)
	}
}

// special looks up any parameter, be it a variable, an argument or one of the shell's own.
func (r *runner) special(name string) variable {
	number, err := strconv.Atoi(name)
	switch {
	case name == "0", name == "BASH_SOURCE" && r.call == nil:
		return variable{Word: r.name, set: true}
	case name == "BASH_SOURCE":
		return variable{Word: r.file, set: true}
	case syntax.ValidName(name):
		return r.lookup(name)
	case name == "@", name == "*":
		return variable{Word: joined(r.args), set: len(r.args) > 0}
	case !countable(r.args) && err == nil && number > 0:
		return variable{Word: joined(r.args).transformed(func(all string) string { return field(all, number) })}
	case !countable(r.args):
	case name == "#":
		return variable{Word: Literal(strconv.Itoa(len(r.args))), set: true}
	case err == nil && number > len(r.args):
		return variable{Word: Literal("")}
	case err == nil && number > 0:
		return variable{Word: r.args[number-1], set: true}
	}
	return variable{}
}

// field is the word of a reading with the given number, from 1.
func field(reading string, number int) string {
	fields := strings.Fields(reading)
	if number <= len(fields) {
		return fields[number-1]
	}
	if IsExact(reading) {
		return ""
	}
	return Hole
}

// withDefault follows ${name-word}, and its forms with =, ? and +, with or without a colon.
func (r *runner) withDefault(name string, v variable, expansion *syntax.Expansion) Word {
	operator, orEmpty := strings.CutPrefix(expansion.Op.String(), ":")
	missing := !v.set || orEmpty && v.Text == ""
	switch {
	case !slices.Contains([]string{"-", "=", "?", "+"}, operator):
		return Word{}
	case !v.Known && operator == "?":
		return v.Word
	case !v.Known && operator == "+":
		return Either(r.value(expansion.Word, Possible), Literal(""))
	case !v.Known:
		result := Either(v.Word, r.value(expansion.Word, Possible))
		if operator == "=" {
			r.assign(name, result)
		}
		return result
	case operator == "+" && missing:
		return Word{Known: true, overridable: v.overridable}
	case operator != "+" && !missing:
		return v.Word
	}
	result := r.value(expansion.Word, Possible)
	result.overridable = result.overridable || v.overridable
	if operator == "?" {
		result = Word{} // the image's user must set it
	}
	if operator == "=" || operator == "?" {
		r.assign(name, result)
	}
	return result
}

// firstCharacter follows ${name:0:1}, by which entrypoints recognise an option.
func firstCharacter(value Word, slice *syntax.Slice) Word {
	offset, _ := slice.Offset.(*syntax.Word)
	length, _ := slice.Length.(*syntax.Word)
	if !value.Known || offset == nil || length == nil || offset.Lit() != "0" || length.Lit() != "1" {
		return Word{}
	}
	value.Text = value.Text[:min(len(value.Text), 1)]
	return value
}

func (r *runner) trim(value Word, expansion *syntax.Expansion) Word {
	expression, known := r.pattern(expansion.Word)
	if !known || !value.Known || len(value.Text) > maxTrimBytes || !r.spend(len(value.Text)) {
		return Word{}
	}
	text := value.Text
	op := expansion.Op
	for step := range len(text) + 1 {
		length := step
		if op == syntax.RemLargePrefix || op == syntax.RemLargeSuffix {
			length = len(text) - step
		}
		removed, rest := text[:length], text[length:]
		if op == syntax.RemSmallSuffix || op == syntax.RemLargeSuffix {
			rest, removed = text[:len(text)-length], text[len(text)-length:]
		}
		if expression.MatchString(removed) {
			value.Text = rest
			break
		}
	}
	return value
}

// pattern compiles a shell pattern, if all of it is known.
func (r *runner) pattern(word *syntax.Word) (*regexp.Regexp, bool) {
	if word == nil {
		return nil, false
	}
	var text string
	for _, part := range word.Parts {
		if literal, isLiteral := part.(*syntax.Lit); isLiteral {
			text += asWritten(literal.Value)
			continue
		}
		value := r.part(part, false, Possible)
		if !value.decidable() || pattern.HasMeta(value.Text, 0) || len(text) > maxTrimBytes {
			return nil, false
		}
		text += pattern.QuoteMeta(value.Text, 0)
	}
	if len(text) > maxTrimBytes || !r.spend(len(text)) {
		return nil, false
	}
	source, err := pattern.Regexp(text, pattern.EntireString)
	if err != nil {
		return nil, false
	}
	expression, err := regexp.Compile(source)
	return expression, err == nil
}
