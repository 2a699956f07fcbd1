package shell

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (r *runner) simpleCommand(c *syntax.CallExpr, at position) truth {
	args := r.fields(c.Args)
	// The image's user is meant to say what is started.
	if len(c.Args) > 1 && len(args) == 1 && args[0].is("exec") && !isAllArguments(c.Args[1]) {
		args = append(args, Word{})
	}
	if len(args) == 0 {
		// The status of a bare assignment is that of its command substitution.
		certainty := Possible
		if len(c.Assigns) == 1 && c.Assigns[0].Value != nil && len(c.Assigns[0].Value.Parts) == 1 {
			certainty = r.certainty(at)
		}
		for _, assignment := range c.Assigns {
			r.assignment(assignment, certainty)
		}
		if len(c.Args) > 0 && at.fatal && !isAllArguments(c.Args[0]) {
			r.run([]Word{{}}, at, Possible, false)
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
	called, isFunction := r.functions[args[0].Text]
	switch {
	case !args[0].Known:
		r.dispatchUnknown(args, at)
	case !isFunction:
		return r.builtinOrProgram(args, at)
	case r.naming: // its body has its own turn
	case r.calling[called.body]:
		r.doubt()
	case called.dependsOnBranch:
		r.doubt()
		r.maybe(at, func(at position) { r.callFunction(called, args[1:], at) })
	default:
		r.callFunction(called, args[1:], at)
	}
	return unknown
}

// dispatchUnknown follows each command that an unknown one may be.
func (r *runner) dispatchUnknown(args []Word, at position) {
	// It may be anything, even a function that does not come back.
	r.doubt()
	if args[0].isTakenApart() {
		r.run(args, at, Possible, false)
		return
	}
	for _, command := range Alternatives(args) {
		r.maybe(at, func(at position) { r.nest(func() { r.dispatch(command, at) }) })
	}
}

func (r *runner) callFunction(called function, args []Word, at position) {
	outer := r.args
	r.args = args
	r.calling[called.body] = true
	r.within(called.file, at, func(at position) { r.statement(called.body, at) })
	delete(r.calling, called.body)
	r.args = outer
}

// within follows a function's body or a sourced file.
func (r *runner) within(file string, at position, body func(position)) {
	if reach := r.reached(at); reach < at.reach {
		at = at.atMost(reach, cmp.Or(r.doubted, r.place))
	}
	at.isCondition = false
	outerCall, outerFile, outerEval := r.call, r.place.File, r.evaluating
	call := &frame{shadowed: map[string]variable{}}
	r.call, r.place.File, r.evaluating = call, file, false
	body(at)
	r.call, r.place.File, r.evaluating = outerCall, outerFile, outerEval
	r.joinExits(call)
	maps.Copy(r.variables, call.shadowed)
}

func (r *runner) run(args []Word, at position, certainty Certainty, exec bool) {
	r.print(r.outputOf(args))
	command := Command{
		Args: args, Env: r.environment(), OpenEnv: r.openEnv, Dir: r.dir,
		Certainty: certainty, At: r.place, Exec: exec, Named: r.named, ByPlatform: r.isByPlatform(), Input: r.input,
	}
	if certainty < Certain {
		command.Unsure = cmp.Or(at.unsure, r.doubted, r.place)
	}
	if r.spend(len(r.variables) / 16) {
		r.host.Run(command)
	}
}

func (r *runner) exec(args []Word, at position) {
	for len(args) > 0 && strings.HasPrefix(args[0].Text, "-") {
		if args[0].is("-a") && len(args) > 1 {
			args = args[1:]
		} else if !args[0].is("--") { // it may clear the environment
			r.doubt()
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return // it only redirects
	}
	r.run(args, at, r.reached(at), true)
	// A script that starts itself again as another user comes back to what follows.
	again := len(args) > 2 && at.reach < Certain && args[2].is(r.name.Text) && slices.Equal(args[3:], r.args)
	if !again {
		r.ended = true
		r.doubt()
	}
}

func (r *runner) exit(args []Word) {
	r.ended = true
	r.failed = len(args) > 0 && args[0].Known && isFailure(args[0].Text)
	if !r.failed {
		r.doubt()
	}
}
