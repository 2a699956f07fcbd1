// Package shell works out which commands a shell script starts, without running
// it. It follows variables, functions and sourced files as far as their values
// can be known, and says of each command how certain it is that the script
// cannot succeed without it. It is pure: the caller supplies the files.
package shell

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/fixarch/fixarch/internal/filter"
)

// The limits on following one image's scripts.
const (
	// MaxSteps counts statements, and the words and variables that they handle.
	MaxSteps = 500_000
	// maxDepth bounds nested statements, function calls and sourced files together.
	maxDepth     = 1000
	maxWordBytes = 32 << 10
	maxWords     = 1024
)

// Certainty says how far a script's success depends on a command.
type Certainty int

// The levels of certainty, in rising order.
const (
	// Possible commands are tested for, allowed to fail, or in a branch that may not be taken.
	Possible Certainty = iota
	// Likely commands fail the script if it reaches them, which depends on a branch.
	Likely
	// Certain commands are reached by every run that has not failed already, and fail the script.
	Certain
)

// Word is an argument, or the value of a variable. Its zero value is one unknown word.
type Word struct {
	Text  string
	Known bool
	// Many marks an unknown word that stands for any number of words.
	Many bool
	// overridable marks a value that comes from the environment. No branch is
	// decided on it, since images expect their users to set variables.
	overridable bool
}

// Literal is a known word.
func Literal(text string) Word { return Word{Text: text, Known: true} }

// Literals makes known words.
func Literals(texts ...string) []Word { return filter.Map(texts, Literal) }

// anyWords stands for words of which not even the number is known.
func anyWords() []Word { return []Word{{Many: true}} }

// countable reports whether each word is just one.
func countable(words []Word) bool {
	return !slices.ContainsFunc(words, func(w Word) bool { return w.Many })
}

// Command is a program's start.
type Command struct {
	Args []Word
	// Env has the exported variables.
	Env       map[string]Word
	Dir       Word
	Certainty Certainty
	// Exec means that the program replaces the one that starts it.
	Exec bool
}

// FileState says what a host knows of a file.
type FileState int

// The states of a file.
const (
	Unreadable FileState = iota
	Absent
	Readable
)

// Host is the image in which a script would run. Paths are absolute.
type Host interface {
	// Run is called for each command that is not built into the shell, in order.
	Run(Command)
	// Write is called for each file that output is redirected to.
	Write(path Word)
	// Read gives a file for the script to source.
	Read(path string) (string, FileState)
	// RealPath resolves a path's links.
	RealPath(path string) (string, bool)
}

// Script is a script's text, and how its shell is started. Args starts with $0.
type Script struct {
	Command
	Text string
	// Bash allows bash's extensions to count.
	Bash bool
	// Options are the shell's own arguments, such as -e.
	Options []Word
}

// Budget is the steps that have been taken. An image's scripts share one.
type Budget struct{ steps int }

// Spend reports whether the budget allows more steps.
func (b *Budget) Spend(steps int) bool {
	b.steps += steps
	return b.steps <= MaxSteps
}

// Follow reports the script's commands to the host. It says whether it could
// follow the script to its end, which it cannot past an eval or a sourced file
// of unknown text. The error is a limit that was passed, or bad syntax.
func Follow(script Script, host Host, budget *Budget) (whole bool, err error) {
	r := &runner{shared: &shared{host: host, budget: budget, bash: script.Bash}, state: newState(script.Command)}
	r.set(script.Options)
	r.name, r.args = script.Args[0], script.Args[1:]
	r.text(script.Text, position{reach: script.Certainty, fatal: true})
	return !r.lost, r.err
}

// text follows a script's statements up to any that cannot be parsed. What comes
// after an exec or exit may be another language, or an archive.
func (r *runner) text(text string, at position) {
	statements, err := r.parse(text)
	if err != nil {
		at.fatal = false
	}
	r.statements(statements, at)
	if err != nil && r.running() {
		r.fail(fmt.Errorf("it cannot be parsed as shell: %w", err))
	}
}

// shallow stops the parser when its recursion gets too deep. The parser has no limit of
// its own, and a script of nothing but opening brackets would take a gigabyte of stack.
type shallow struct{ io.Reader }

func (s shallow) Read(buffer []byte) (int, error) {
	const maxFrames = 50_000
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errors.New("it is nested too deeply")
	}
	return s.Reader.Read(buffer)
}

func (r *runner) parse(text string) (statements []*syntax.Stmt, err error) {
	if !r.spend(len(text) / 16) {
		return nil, nil
	}
	// bash's grammar covers nearly all of POSIX's, and scripts that say sh often use it.
	for _, variant := range []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX} {
		var parsed []*syntax.Stmt
		var failure error
		parser := syntax.NewParser(syntax.Variant(variant))
		for statement, err := range parser.StmtsSeq(shallow{strings.NewReader(text)}) {
			if err != nil {
				failure = err
			} else if failure == nil {
				parsed = append(parsed, statement)
			}
		}
		if failure == nil {
			return parsed, nil
		}
		if err == nil {
			statements, err = parsed, failure
		}
	}
	return statements, err
}
