package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/fixarch/fixarch/internal/filter"
)

func (r *runner) builtinOrProgram(command []Word, at position) truth {
	r.noteQuestions(command, at)
	name, args := command[0].Text, command[1:]
	switch name {
	case ":", "true":
		return yes
	case "false":
		return no
	case "[":
		return test(args[:max(len(args)-1, 0)])
	case "test":
		return test(args)
	case "exec":
		r.exec(args, at)
	case "exit":
		r.exit(args)
	case "return":
		r.leave(r.call, true)
		r.ended = true
		if r.call == nil {
			r.doubt()
		}
	case "break", "continue":
		r.leave(r.loop, true)
		r.ended = r.loop != nil
	case ".", "source":
		if name == "source" && r.dash {
			r.run(command, at, r.certainty(at), false)
		} else {
			r.source(args, at)
		}
	case "eval":
		r.eval(args, at)
	case "command", "builtin":
		if len(args) > 0 && !args[0].Known {
			r.dispatchUnknown(args, at)
		} else if len(args) > 0 && !strings.HasPrefix(args[0].Text, "-") {
			return r.builtinOrProgram(args, at)
		}
		r.print(r.outputOf(command))
	case "trap":
		r.trap(args)
	case "alias", "enable":
		r.doubt()
	case "export", "local", "readonly", "declare", "typeset":
		// The parser hands over their usual forms as declarations.
		for _, arg := range args {
			r.declareComputed(arg, name == "export")
		}
	case "echo", "pwd", "type", "hash", "umask", "ulimit", "wait", "kill", "jobs", "times",
		"shopt", "disown", "unalias", "bg", "fg", "bind", "caller", "compgen", "complete", "dirs", "help", "history":
		r.print(r.outputOf(command))
	case "set":
		r.set(args)
	case "shift":
		r.shift(args)
	case "cd":
		r.cd(args)
	case "pushd", "popd":
		r.dir = Word{}
	case "unset":
		r.unset(args)
	case "printf", "read", "getopts", "mapfile", "readarray", "let":
		r.print(Word{})
		for _, arg := range args {
			if syntax.ValidName(arg.Text) && (name != "printf" || args[0].is("-v")) {
				r.assign(arg.Text, Word{})
			}
		}
	default:
		r.run(command, at, r.certainty(at), false)
	}
	return unknown
}

func (r *runner) set(args []Word) {
	for len(args) > 0 {
		option := args[0].Text
		switch {
		case args[0].is("--", "-"):
			r.args = args[1:]
			return
		case !args[0].Known:
			r.args = many(Either(joined(args), joined(r.args)))
			r.errexit = false
			return
		case !strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "+"):
			r.args = args
			return
		}
		args = args[1:]
		long := Literal("")
		if strings.Contains(option, "o") && len(args) > 0 {
			long, args = args[0], args[1:]
		}
		on := option[0] == '-'
		if strings.Contains(option, "e") || long.is("errexit") || !long.Known && !on {
			r.errexit = on
		}
		if strings.Contains(option, "a") || long.is("allexport") {
			r.allexport = on
		}
		if long.is("pipefail") {
			r.pipefail = on
		}
	}
}

func (r *runner) shift(args []Word) {
	count := 1
	if len(args) > 0 {
		count, _ = strconv.Atoi(args[0].Text)
	}
	if count < 1 || count > len(r.args) || !countable(r.args[:count]) {
		all := joined(r.args)
		r.args = many(Either(all.transformed(withoutFirstField), all))
		return
	}
	r.args = r.args[count:]
}

func withoutFirstField(reading string) string {
	_, rest, _ := strings.Cut(reading, " ")
	return rest
}

func (r *runner) cd(args []Word) {
	physical := slices.ContainsFunc(args, func(w Word) bool { return w.is("-P") })
	args = filter.Without(args, func(w Word) bool { return w.is("--", "-P", "-L") })
	switch {
	case len(args) != 1 || args[0].is("-"):
		r.dir = Word{}
	case !r.absolute(args[0]).Known:
		r.dir = r.absolute(args[0])
	case physical:
		r.dir = r.realPath(args[0])
	default:
		r.dir = Literal(path.Clean(r.absolute(args[0]).Text))
	}
}

// trap notes a handler that runs on a failure, and so may recover from it.
func (r *runner) trap(args []Word) {
	if len(args) > 1 && args[0].Known && !strings.HasPrefix(args[0].Text, "-") {
		r.load(args[0].Text) // its commands are named
	}
	onFailure := slices.ContainsFunc(args, func(w Word) bool { return w.is("ERR", "EXIT", "0") })
	if onFailure && !args[0].is("-") && !strings.HasPrefix(args[0].Text, "rm ") {
		r.trapped = true
	}
}

func (r *runner) realPath(name Word) Word {
	if absolute := r.absolute(name); absolute.Known {
		if resolved, found := r.host.RealPath(absolute.Text); found {
			return Literal(resolved)
		}
	}
	return Either(name)
}
