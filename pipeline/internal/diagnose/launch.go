package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
)

// starter is what starts a program. They differ in what they forgive.
type starter int

const (
	// byRuntime still has the container's capabilities, and nothing has changed the files yet.
	byRuntime starter = iota
	// byWrapper uses execvp, which hands a file without #! to the shell.
	byWrapper
	byShell
)

// launch is the start of one program.
type launch struct {
	shell.Command
	by   starter
	user *account
	// chain has the files that led here, from the entrypoint on.
	chain []string
	// script is the file whose #! line is being followed, if any.
	script string
	// guessed launches are arguments that name a program. Whoever is given them may set things up first.
	guessed bool
	// inHelper means that what starts it has not taken over the container.
	inHelper bool
	// isOptionValue means that the argument follows an option.
	isOptionValue bool
	// inCheck means that it is part of a probe, a hook or a health check.
	inCheck bool
	// inPlainScript means that it stands in a workload's own script, which allows no command to fail.
	inPlainScript bool
	// hashbangs counts the #! lines that the kernel has followed, and depth all that came before.
	hashbangs, depth int
}

// always stands for the launch of a problem that every run has.
var always = launch{Command: shell.Command{Certainty: shell.Certain}}

// then is the launch of a command by the program that l starts.
func (l launch) then(by starter, command shell.Command) launch {
	return launch{
		Command: command, by: by, user: l.user, chain: l.chain, guessed: l.guessed, depth: l.depth + 1,
		inHelper: !l.takesOver(), inCheck: l.inCheck, inPlainScript: l.inPlainScript && l.depth == 0,
	}
}

// takesOver reports whether the program would become the container's own process.
func (l launch) takesOver() bool { return l.Exec && !l.inHelper && !l.inCheck }

// isLater reports whether other commands may have changed the files before l.
func (l launch) isLater() bool { return l.by != byRuntime || l.inCheck }

// through notes that the way leads through a file.
func (l launch) through(name string) launch {
	l.chain = append(slices.Clip(l.chain), name)
	return l
}

// atMost lowers the certainty.
func (l launch) atMost(certainty shell.Certainty) launch {
	l.Certainty = min(l.Certainty, certainty)
	l.Unsure = cmp.Or(l.Unsure, l.At)
	return l
}

// naming is the launch of a command that l only names, as an argument or in a file of settings.
func (l launch) naming(args ...shell.Word) launch {
	l = l.then(byWrapper, l.Command).atMost(shell.Possible)
	l.Args, l.Named = args, true
	return l
}

// isIndirect reports whether l says little of the variables with which its program would start.
func (l launch) isIndirect() bool { return l.guessed || l.Named }

// subject names a file at the start of a message, with the way to it.
func (l launch) subject(name string) string {
	if len(l.chain) > 0 && l.chain[len(l.chain)-1] == name {
		return chainText(l.chain...)
	}
	return chainText(l.through(name).chain...)
}

func chainText(names ...string) string { return strings.Join(names, " -> ") }
