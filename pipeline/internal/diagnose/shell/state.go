package shell

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// state is what is known of a shell at one point of a script.
type state struct {
	variables map[string]variable
	functions map[string]function
	args      []Word
	dir       Word

	errexit, pipefail, allexport bool
	// openEnv means that variables may have been exported whose names are not known.
	openEnv bool
	// ended means that no run goes on from here, and failed that they all ended in failure.
	ended, failed bool
}

type function struct {
	body *syntax.Stmt
	file string
	// dependsOnBranch means that it may have another body, or none.
	dependsOnBranch bool
}

type variable struct {
	Word
	set, exported bool
}

func newState(start Command) state {
	s := state{variables: map[string]variable{}, functions: map[string]function{}, dir: start.Dir}
	s.openEnv = start.OpenEnv
	for name, value := range start.Env {
		value.overridable = true
		s.variables[name] = variable{Word: value, set: true, exported: true}
	}
	s.variables["IFS"] = variable{Word: Literal(defaultIFS), set: true}
	return s
}

func (s *state) clone() state {
	clone := *s
	clone.variables, clone.functions = maps.Clone(s.variables), maps.Clone(s.functions)
	return clone
}

// providedVariables are set by the shell or the container runtime.
var providedVariables = strings.Fields(`HOME HOSTNAME TERM USER UID EUID PPID GROUPS RANDOM SRANDOM SECONDS LINENO
	OLDPWD OPTARG OPTIND REPLY SHELL SHLVL SHELLOPTS OSTYPE HOSTTYPE MACHTYPE FUNCNAME PIPESTATUS EPOCHSECONDS _`)

func (s *state) lookup(name string) variable {
	v, found := s.variables[name]
	switch {
	case name == "PWD":
		return variable{Word: s.dir, set: true}
	case found:
		return v
	case slices.Contains(providedVariables, name), strings.HasPrefix(name, "BASH"):
		return variable{}
	}
	return variable{Word: Word{Known: true, overridable: true}}
}

func (s *state) environment() map[string]Word {
	env := map[string]Word{}
	for name, v := range s.variables {
		if v.exported && (v.set || !v.Known) {
			env[name] = v.Word
		}
	}
	return env
}

// absolute resolves a path from the working folder. It does not clean ".." away, which would be wrong after a link.
func (s *state) absolute(name Word) Word {
	isAbsolute := func(reading string) bool { return path.IsAbs(reading) || strings.HasPrefix(reading, Hole) }
	switch {
	case name.Known && isAbsolute(name.Text):
		return name
	case name.Known && s.dir.Known:
		return Literal(strings.TrimSuffix(s.dir.Text, "/") + "/" + name.Text)
	}
	return name.transformed(func(reading string) string {
		if isAbsolute(reading) {
			return reading
		}
		return cmp.Or(s.dir.Text, Hole) + "/" + reading
	})
}

// join keeps what holds whichever of two ways a run has come.
func (s *state) join(other state) {
	if s.ended && other.ended {
		s.failed = s.failed && other.failed
	}
	if other.ended {
		return
	}
	if s.ended {
		*s = other
		return
	}
	s.joinVariables(other)
	s.joinFunctions(other)
	if !slices.Equal(s.args, other.args) {
		s.args = many(Either(joined(s.args), joined(other.args)))
	}
	if s.dir != other.dir {
		s.dir = Either(s.dir, other.dir)
	}
	s.openEnv = s.openEnv || other.openEnv
	s.errexit = s.errexit && other.errexit
	s.pipefail = s.pipefail && other.pipefail
	s.allexport = s.allexport || other.allexport
}

func (s *state) joinVariables(other state) {
	join := func(name string, ours, theirs variable) {
		if ours != theirs {
			exported := ours.exported || theirs.exported
			s.variables[name] = variable{Word: Either(ours.Word, theirs.Word), exported: exported}
		}
	}
	for name, ours := range s.variables {
		join(name, ours, other.lookup(name))
	}
	for name, theirs := range other.variables {
		if _, joined := s.variables[name]; !joined {
			join(name, s.lookup(name), theirs)
		}
	}
}

func (s *state) joinFunctions(other state) {
	for _, functions := range []map[string]function{other.functions, s.functions} {
		for name, f := range functions {
			if s.functions[name] != other.functions[name] {
				f.dependsOnBranch = true
				s.functions[name] = f
			}
		}
	}
}

// knowsAsMuch reports whether the same is known in both. Readings do not count, since a loop can add to them for ever.
func (s *state) knowsAsMuch(other state) bool {
	sameWord := func(a, b Word) bool { return a == b || !a.Known && !b.Known }
	sameVariable := func(a, b variable) bool { return sameWord(a.Word, b.Word) && a.exported == b.exported }
	return maps.EqualFunc(s.variables, other.variables, sameVariable) &&
		slices.EqualFunc(s.args, other.args, sameWord) && sameWord(s.dir, other.dir)
}
