package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// lookup notes that a variable's value may matter.
func (r *runner) lookup(name string) variable {
	if r.read != nil {
		r.read[name] = true
	}
	return r.state.lookup(name)
}

// store sets a variable, and adds the value to those that it has had.
func (r *runner) store(name string, v variable) {
	r.variables[name] = v
	if earlier, had := r.everAssigned[name]; had && earlier.Word != v.Word {
		v.Word = Either(earlier.Word, v.Word)
		v.exported = v.exported || earlier.exported
	}
	r.everAssigned[name] = v
}

func (r *runner) assign(name string, value Word) {
	value.Many = false
	r.store(name, variable{Word: value, set: true, exported: r.variables[name].exported || r.allexport})
}

func (r *runner) export(name string) {
	v := r.lookup(name)
	v.exported = true
	r.store(name, v)
}

// assignment follows NAME=VALUE. An array is kept as an unknown word that reads as all its elements.
func (r *runner) assignment(a *syntax.Assign, certainty Certainty) {
	if a.Name == nil {
		return
	}
	value := r.value(a.Value, certainty)
	before := r.lookup(a.Name.Value).Word
	switch {
	case a.Index != nil:
		value = Either(before, value)
	case a.Array != nil:
		value = r.elements(a.Array)
		if a.Append {
			value = joined([]Word{before, value})
		}
	case a.Append:
		value = concatenate(before, value)
	}
	r.assign(a.Name.Value, value)
}

func (r *runner) elements(array *syntax.ArrayExpr) Word {
	var words []*syntax.Word
	for _, element := range array.Elems {
		if element.Value != nil {
			words = append(words, element.Value)
		}
	}
	return Either(joined(r.fields(words)))
}

// declare follows export, local, readonly and declare.
func (r *runner) declare(c *syntax.DeclClause) {
	kind := c.Variant.Value
	options := ""
	for _, a := range c.Args {
		if a.Name == nil {
			word := r.value(a.Value, Possible)
			if strings.HasPrefix(word.Text, "-") {
				options += word.Text
			} else {
				r.declareComputed(word, kind == "export" || strings.Contains(options, "x"))
			}
			continue
		}
		name := a.Name.Value
		isLocal := r.call != nil && kind != "export" && kind != "readonly" && !strings.Contains(options, "g")
		if isLocal {
			if _, already := r.call.shadowed[name]; !already {
				r.call.shadowed[name] = r.lookup(name)
			}
		}
		if !a.Naked {
			r.assignment(a, Possible)
		}
		switch {
		case strings.Contains(options, "n"): // it refers to another variable, which can then change unseen
			r.eachNamed(r.lookup(name).Word, func(other string) { r.assign(other, Word{}) })
			r.assign(name, Word{})
		case a.Naked && isLocal, strings.ContainsAny(options, "ilu"):
			r.assign(name, Word{})
		case strings.ContainsAny(options, "aA"):
			r.assign(name, Either(r.lookup(name).Word))
		}
		if kind == "export" || strings.Contains(options, "x") {
			r.export(name)
		}
	}
}

// declareComputed follows a declaration whose name is itself a value, as in export "$name=1".
func (r *runner) declareComputed(declaration Word, exported bool) {
	for _, reading := range declaration.Readings() {
		name, text, hasValue := strings.Cut(reading, "=")
		r.eachNamed(wordOf(name), func(name string) {
			value := wordOf(text)
			if !declaration.Known {
				value = Either(r.lookup(name).Word, value)
			}
			if hasValue {
				r.assign(name, value)
			}
			if exported {
				r.export(name)
			}
		})
		// Unquoted, it may be several declarations.
		r.openEnv = r.openEnv || exported && strings.Contains(text, "=")
	}
}

// eachNamed changes each variable that a word may name. If that is not known, any may have changed: their values
// stay, as likely.
func (r *runner) eachNamed(names Word, change func(name string)) {
	for _, name := range names.Readings() {
		if syntax.ValidName(name) {
			change(name)
		} else if name != "" && !strings.HasPrefix(name, "-") {
			r.doubt()
			r.openEnv = true
		}
	}
}

func (r *runner) unset(args []Word) {
	for _, arg := range args {
		delete(r.functions, arg.Text)
		if arg.Known {
			r.variables[arg.Text] = variable{Word: Literal("")}
			continue
		}
		r.eachNamed(arg, func(name string) { r.assign(name, Either(r.lookup(name).Word, Literal(""))) })
	}
}

// forgetNamesIn makes unknown each variable that arithmetic may have set.
func (r *runner) forgetNamesIn(node syntax.Node) {
	syntax.Walk(node, func(n syntax.Node) bool {
		if literal, isLiteral := n.(*syntax.Lit); isLiteral && syntax.ValidName(literal.Value) {
			r.assign(literal.Value, Word{})
		}
		return r.spend(1)
	})
}
