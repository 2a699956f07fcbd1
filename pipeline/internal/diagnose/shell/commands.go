package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (r *runner) simpleCommand(c *syntax.CallExpr, at position) truth {
	args := r.fields(c.Args)
	if len(args) == 0 {
		// The status of a bare assignment is that of its command substitution.
		certainty := Possible
		if len(c.Assigns) == 1 && c.Assigns[0].Value != nil && len(c.Assigns[0].Value.Parts) == 1 {
			certainty = r.certainty(at)
		}
		for _, assignment := range c.Assigns {
			r.assignment(assignment, certainty)
		}
		return unknown
	}
	// Assignments before a command are exported to it alone.
	shadowed := map[string]variable{}
	for _, assignment := range c.Assigns {
		if assignment.Name != nil {
			shadowed[assignment.Name.Value] = r.lookup(assignment.Name.Value)
			r.assignment(assignment, Possible)
			r.export(assignment.Name.Value)
		}
	}
	status := r.dispatch(args, at)
	maps.Copy(r.variables, shadowed)
	return status
}

func (r *runner) dispatch(args []Word, at position) truth {
	if !r.running() {
		return unknown
	}
	body, isFunction := r.functions[args[0].Text]
	switch {
	case !args[0].Known:
		// It may be anything, even a function that does not come back.
		r.doubtful = true
		r.run(args, Possible, false)
	case !isFunction:
		return r.builtinOrProgram(args, at)
	case body == nil:
		r.lost = true
	default:
		outer := r.args
		r.args = args[1:]
		r.within(at, func(at position) { r.statement(body, at) })
		r.args = outer
	}
	return unknown
}

// within follows a function's body or a sourced file.
func (r *runner) within(at position, body func(position)) {
	at.reach = r.reached(at)
	outer := r.call
	call := &frame{shadowed: map[string]variable{}}
	r.call = call
	body(at)
	r.call = outer
	r.joinExits(call)
	maps.Copy(r.variables, call.shadowed)
}

func (r *runner) run(args []Word, certainty Certainty, exec bool) {
	r.print(r.outputOf(args))
	if r.spend(len(r.variables) / 16) {
		r.host.Run(Command{Args: args, Env: r.environment(), Dir: r.dir, Certainty: certainty, Exec: exec})
	}
}

func (r *runner) exec(args []Word, at position) {
	if len(args) > 0 && args[0].is("--") {
		args = args[1:]
	}
	if len(args) > 2 && args[0].is("-a") {
		args = args[2:]
	}
	if len(args) == 0 {
		return // it only redirects
	}
	if strings.HasPrefix(args[0].Text, "-") {
		args = anyWords()
	}
	r.run(args, r.reached(at), true)
	// A script that starts itself again as another user comes back to what follows.
	again := len(args) > 2 && at.reach < Certain && args[2].is(r.name.Text) && slices.Equal(args[3:], r.args)
	if !again {
		r.ended = true
		r.doubtful = true
	}
}

func (r *runner) exit(args []Word) {
	r.ended = true
	r.failed = len(args) > 0 && args[0].Known && isFailure(args[0].Text)
	r.doubtful = r.doubtful || !r.failed
}

func (r *runner) source(args []Word, at position) {
	// A name without a slash is looked for in ways that differ between shells.
	if len(args) == 0 || !strings.Contains(args[0].Text, "/") || !r.absolute(args[0]).Known {
		r.lost = true
		return
	}
	switch text, state := r.host.Read(r.absolute(args[0]).Text); state {
	case Absent:
		// Unless the script asked first whether it is there, it counts on a mount.
		r.doubtful = r.doubtful || at.reach > Possible
	case Readable:
		outerFile, outerArgs := r.file, r.args
		r.file = args[0]
		if len(args) > 1 {
			r.args = anyWords() // only some shells pass them on
		}
		r.within(at, func(at position) { r.text(text, at) })
		r.file = outerFile
		if len(args) > 1 {
			r.args = outerArgs
		}
	default:
		r.lost = true
	}
}

func (r *runner) eval(args []Word, at position) {
	if text := joined(args); text.Known {
		r.text(text.Text, at)
	} else {
		r.lost = true
	}
}

func (r *runner) assignment(a *syntax.Assign, certainty Certainty) {
	if a.Name == nil {
		return
	}
	value := r.value(a.Value, certainty)
	if a.Append {
		value = concatenate(r.lookup(a.Name.Value).Word, value)
	}
	if a.Index != nil || a.Array != nil {
		value = Word{}
	}
	r.assign(a.Name.Value, value)
}

func (r *runner) export(name string) {
	v := r.lookup(name)
	v.exported = true
	r.variables[name] = v
}

// declare follows export, local, readonly and declare.
func (r *runner) declare(c *syntax.DeclClause) {
	kind := c.Variant.Value
	options := ""
	for _, a := range c.Args {
		if a.Name == nil {
			option := r.value(a.Value, Possible)
			options += option.Text
			// The name of a variable is computed, or one variable refers to another.
			r.lost = r.lost || !strings.HasPrefix(option.Text, "-") || strings.Contains(option.Text, "n")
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
		if a.Naked && isLocal || strings.ContainsAny(options, "aAilu") {
			r.assign(name, Word{})
		}
		if kind == "export" || strings.Contains(options, "x") {
			r.export(name)
		}
	}
}
