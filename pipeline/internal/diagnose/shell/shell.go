// Package shell works out which commands a shell script starts, without running
// it. It follows variables, functions and sourced files as far as their values
// can be known, and says of each command how certain it is that the script
// cannot succeed without it. A value that cannot be known keeps its readings: the
// texts that it may have. Commands that no run was seen to reach are reported too,
// at the end. It is pure: the caller supplies the files.
package shell

import (
	"fmt"
	"slices"
)

// The limits on following one image's scripts.
const (
	// MaxSteps counts statements, and the words and variables that they handle.
	MaxSteps = 500_000
	// maxDepth bounds nested statements, function calls and sourced files together.
	maxDepth = 1000
	maxWords = 1024
)

// IsShell reports whether a program's name is that of a shell which this package can follow.
func IsShell(name string) bool { return slices.Contains([]string{"sh", "ash", "dash", "bash"}, name) }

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

// Place is a line of a script. Its zero value is no place.
type Place struct {
	File string
	Line uint
}

func (p Place) String() string { return fmt.Sprintf("line %d of %s", p.Line, p.File) }

// Command is a program's start.
type Command struct {
	Args []Word
	// Env has the exported variables. OpenEnv means that any other may be set too.
	Env       map[string]Word
	OpenEnv   bool
	Dir       Word
	Certainty Certainty
	// At is where it stands, and Unsure where it stopped being Certain.
	At, Unsure Place
	// Exec means that the program replaces the one that starts it.
	Exec bool
	// Named means that the script names it, and no run was seen to reach it.
	Named bool
	// ByPlatform means that the script has chosen it by the machine's processor.
	ByPlatform bool
	// Input is the here-document that a shell or su is given, or nil.
	Input *Word
}

// FileState says what a host knows of a file.
type FileState int

// The states of a file.
const (
	Unreadable FileState = iota
	Absent
	Readable
)

// SyntaxError is a script that a run has followed up to what cannot be parsed.
type SyntaxError struct {
	File  string
	Cause error
	// LineEndings means that it could be parsed without its carriage returns.
	LineEndings bool
	Certainty   Certainty
}

// Host is the image in which a script would run. Paths are absolute.
type Host interface {
	// Run is called for each command that is not built into the shell, in order. Code that
	// cannot be seen, as in an eval, is a command of one unknown word.
	Run(Command)
	// Write is called for each file that output is redirected to.
	Write(path Word)
	// Read gives a file for the script to source.
	Read(path string) (string, FileState)
	// Match lists the scripts that a reading with a mark in it may stand for.
	Match(reading string) []string
	// RealPath resolves a path's links.
	RealPath(path string) (string, bool)
	Unparsed(SyntaxError)
}

// Script is a script's text, and how its shell is started. Args starts with $0.
type Script struct {
	Command
	// File names it in messages.
	File string
	Text Word
	// Bash allows bash's extensions to count. Dash has none of them.
	Bash, Dash bool
	// Options are the shell's own arguments, such as -e.
	Options []Word
	// Questions, unless it is zero, gets what the script asks.
	Questions Questions
}

// Budget is the steps that have been taken. An image's scripts share one.
type Budget struct {
	steps int
	// naming is for the commands that no run reached, so that they are named even if following is given up.
	naming *Budget
	// named has the texts whose commands have all been reported.
	named map[string]bool
}

// Spend reports whether the budget allows more steps.
func (b *Budget) Spend(steps int) bool {
	b.steps += steps
	return b.steps <= MaxSteps
}

// Follow reports the script's commands to the host. The error is a limit that was passed.
func Follow(script Script, host Host, budget *Budget) error {
	r := &runner{shared: newShared(host, budget, script.Bash), state: newState(script.Command)}
	if r.questions = script.Questions; r.questions.Files == nil {
		r.questions = NewQuestions()
	}
	r.dash = script.Dash
	r.set(script.Options)
	r.name, r.args = script.Args[0], script.Args[1:]
	r.place = Place{File: script.File, Line: 1}
	r.named = script.Named
	start := r.clone()
	r.code(script.Text, position{reach: script.Certainty, unsure: script.Unsure, fatal: true})
	return r.nameTheRest(start)
}
