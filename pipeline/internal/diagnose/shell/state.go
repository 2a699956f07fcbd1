package shell

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// state is what is known of a shell at one point of a script.
type state struct {
	variables map[string]variable
	// functions holds nil for a name whose definition depends on a branch.
	functions map[string]*syntax.Stmt
	args      []Word
	dir       Word

	errexit, pipefail, allexport bool
	// ended means that no run goes on from here, and failed that they all ended in failure.
	ended, failed bool
}

type variable struct {
	Word
	set, exported bool
}

func newState(start Command) state {
	s := state{variables: map[string]variable{}, functions: map[string]*syntax.Stmt{}, dir: start.Dir}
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

func (s *state) assign(name string, value Word) {
	value.Many = false
	s.variables[name] = variable{Word: value, set: true, exported: s.variables[name].exported || s.allexport}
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
	switch {
	case !name.Known || path.IsAbs(name.Text):
		return name
	case !s.dir.Known:
		return Word{}
	}
	return Literal(strings.TrimSuffix(s.dir.Text, "/") + "/" + name.Text)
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
	for _, names := range []map[string]variable{other.variables, s.variables} {
		for name := range names {
			if ours, theirs := s.lookup(name), other.lookup(name); ours != theirs {
				s.variables[name] = variable{exported: ours.exported || theirs.exported}
			}
		}
	}
	for _, names := range []map[string]*syntax.Stmt{other.functions, s.functions} {
		for name := range names {
			if s.functions[name] != other.functions[name] {
				s.functions[name] = nil
			}
		}
	}
	if !slices.Equal(s.args, other.args) {
		s.args = anyWords()
	}
	if s.dir != other.dir {
		s.dir = Word{}
	}
	s.errexit = s.errexit && other.errexit
	s.pipefail = s.pipefail && other.pipefail
	s.allexport = s.allexport || other.allexport
}

func (s *state) equal(other state) bool {
	return maps.Equal(s.variables, other.variables) && slices.Equal(s.args, other.args) && s.dir == other.dir
}
