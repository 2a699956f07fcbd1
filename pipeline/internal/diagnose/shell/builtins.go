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
		r.doubtful = r.doubtful || r.call == nil
	case "break", "continue":
		r.leave(r.loop, true)
		r.ended = r.loop != nil
	case ".", "source":
		r.source(args, at)
	case "eval":
		r.eval(args, at)
	case "command", "builtin":
		if len(args) > 0 && args[0].Known && !strings.HasPrefix(args[0].Text, "-") {
			return r.builtinOrProgram(args, at)
		}
		r.print(Word{})
	case "trap":
		r.trap(args)
	case "alias", "enable", "export", "local", "readonly", "declare", "typeset":
		// The parser hands over the usual forms of the last five as declarations.
		r.lost = true
	case "echo", "pwd", "type", "hash", "umask", "ulimit", "wait", "kill", "jobs", "times",
		"shopt", "disown", "unalias":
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
		for _, arg := range args {
			r.lost = r.lost || !arg.Known
			delete(r.functions, arg.Text)
			r.variables[arg.Text] = variable{Word: Literal("")}
		}
	case "printf", "read", "getopts", "mapfile", "readarray", "let":
		r.print(Word{})
		for _, arg := range args {
			if syntax.ValidName(arg.Text) && (name != "printf" || args[0].is("-v")) {
				r.assign(arg.Text, Word{})
			}
		}
	default:
		r.run(command, r.certainty(at), false)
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
			r.args = anyWords()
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
		r.args = anyWords()
		return
	}
	r.args = r.args[count:]
}

func (r *runner) cd(args []Word) {
	physical := slices.ContainsFunc(args, func(w Word) bool { return w.is("-P") })
	args = filter.Without(args, func(w Word) bool { return w.is("--", "-P", "-L") })
	switch {
	case len(args) != 1 || args[0].is("-") || !r.absolute(args[0]).Known:
		r.dir = Word{}
	case physical:
		r.dir = r.realPath(args[0])
	default:
		r.dir = Literal(path.Clean(r.absolute(args[0]).Text))
	}
}

// trap notes a handler that runs on a failure, and so may recover from it.
func (r *runner) trap(args []Word) {
	onFailure := slices.ContainsFunc(args, func(w Word) bool { return w.is("ERR", "EXIT", "0") })
	if onFailure && !args[0].is("-") && !strings.HasPrefix(args[0].Text, "rm ") {
		r.trapped = true
	}
}

func (r *runner) realPath(name Word) Word {
	if name = r.absolute(name); name.Known {
		if resolved, found := r.host.RealPath(name.Text); found {
			return Literal(resolved)
		}
	}
	return Word{}
}

// outputOf knows the commands by which scripts find their own folder.
func (r *runner) outputOf(command []Word) Word {
	if r.output == nil {
		return Word{}
	}
	words := filter.Without(command, func(w Word) bool { return w.is("--") })
	if len(words) == 0 || !joined(words).Known {
		return Word{}
	}
	name := path.Base(words[0].Text)
	last := words[len(words)-1]
	switch {
	case name == "pwd" && len(words) == 1:
		return r.dir
	case name == "pwd" && last.is("-P"):
		return r.realPath(r.dir)
	case strings.HasPrefix(last.Text, "-") || strings.Contains(last.Text, `\`):
	case name == "realpath" && len(words) == 2, name == "readlink" && len(words) == 3 && words[1].is("-f"):
		return r.realPath(last)
	case len(words) != 2:
	case name == "echo":
		return last
	case name == "dirname" && !strings.Contains(last.Text, ".."):
		last.Text = path.Dir(path.Clean(last.Text))
		return last
	case name == "basename" && last.Text != "":
		last.Text = path.Base(last.Text)
		return last
	}
	return Word{}
}
