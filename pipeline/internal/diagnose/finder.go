package diagnose

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
)

// maxLaunchDepth bounds how many programs and scripts start one another in a row.
const maxLaunchDepth = 32

// gpuTool matches the programs that NVIDIA's runtime puts into a container.
var gpuTool = regexp.MustCompile(`^nvidia-(smi|debugdump|persistenced|cuda-mps-\w+|imex\S*)$`)

// finder finds the file that a command names, or each that it may name.
type finder struct{ *follower }

// follow finds a command's program and starts it.
func (f finder) follow(l launch) {
	if l.Named {
		// What no run was seen to reach changes nothing for the rest.
		defer func(before changes) { f.changes = before }(f.changes)
	} else {
		// What the command does to the files concerns only those after it.
		defer f.changes.note(l.Command)
	}
	if !f.budget(l).Spend(len(l.Args)) || l.depth > maxLaunchDepth {
		f.giveUpOn(l, l.Args[0].Text, "it is past the limits on following scripts")
		return
	}
	if command := l.Args[0]; command.Known && command.Text != "" && f.view.of(l).isSureOf(command.Text) {
		f.followName(l)
		return
	}
	f.followUnknown(l)
}

// followName follows a command that can only be one file.
func (f finder) followName(l launch) (found bool) {
	view, command := f.view.of(l), l.Args[0].Text
	name, entry, found := view.find(command)
	if origin := f.changes.originOf(view.candidates(command)...); origin != "" && l.isLater() {
		l = l.atMost(shell.Possible)
		name, entry, found = view.find(origin)
	} else if !found {
		if view.pod == nil || !podRules(f).checkMountedMode(l, view, command) {
			f.reportMissing(l, view, command)
		}
	} else if l.isLater() && f.changes.wrote(name, entry.Path) {
		l = l.atMost(shell.Possible)
		found = !isNative(entry.Code) || !f.changes.replaced(name, entry.Path)
	}
	if found {
		kernel(f).start(l, command, name, entry)
	}
	return found
}

// followUnknown starts each program that a command may be, if its name, its folder or PATH is not known.
func (f finder) followUnknown(l launch) {
	l = l.atMost(shell.Possible)
	view := f.view.of(l)
	anyFound, allNamed := false, true
	for _, args := range shell.Alternatives(l.Args) {
		l.Args = args
		reading := args[0].Readings()[0]
		allNamed = allNamed && hasName(reading)
		if shell.IsExact(reading) && view.isSureOf(reading) {
			anyFound = reading != "" && f.followName(l) || anyFound
			continue
		}
		names := view.matchCommand(reading)
		if len(names) == 0 && hasName(reading) {
			f.reportMissing(l, view, reading)
		}
		for _, name := range names {
			l.Args = append(shell.Literals(name), args[1:]...)
			entry, _ := view.stat(name)
			kernel(f).start(l, reading, name, entry)
			anyFound = true
		}
		if len(names) == 0 {
			guesser(f).fromArguments(l.naming(args...)) // it may be a wrapper, or nothing
		}
	}
	if !anyFound && !l.Named && (l.Exec || !allNamed) {
		f.unknowns++
		f.lost = &l
	}
}

func (f finder) reportMissing(l launch, view *view, command string) {
	tried := view.candidates(command)
	if view.isMounted(tried...) {
		f.changes.noteUnread(l.At)
		// A name on PATH is only perhaps under a mount, and so are the hooks that a script looks for.
		f.ranMounted = f.ranMounted || !l.inCheck && l.Certainty > shell.Possible && len(tried) == 1
	}
	if f.mayAppear(l, tried...) || gpuTool.MatchString(path.Base(command)) {
		return
	}
	if name, found := strings.CutSuffix(command, "\r"); found && !l.guessed && l.script == "" {
		script := l.At.File
		message := fmt.Sprintf("%s has Windows line endings, so the command %q at %s is not found",
			l.subject(script), name+"\r", l.At)
		f.problem(l, Problem{Code: finding.NotExecutable, Path: script, Message: message})
		return
	}
	if l.script != "" {
		if !l.guessed {
			message := fmt.Sprintf("%s needs the interpreter %q, which the image lacks", l.script, command)
			f.fault(l, view.fs.RealPath(l.script),
				Problem{Code: finding.LoaderMissing, Path: l.script, Needs: command, Message: message})
		}
		return
	}
	p := missingCommand(l, view, command)
	f.noteLack(l, command, p)
	if view.pod != nil {
		podRules(f).reportMissing(l, view, command, p)
		return
	}
	// Some shells have commands built in that others look for, so only an exec counts.
	if l.Exec && !l.guessed && l.Certainty == shell.Certain {
		f.problem(l, p)
	}
}

func missingCommand(l launch, view *view, command string) Problem {
	tried := view.candidates(command)
	if !shell.IsExact(command) {
		command = path.Base(command)
	}
	p := Problem{Code: finding.EntrypointMissing, Path: command}
	verb := "starts"
	if l.Certainty < shell.Certain {
		verb = "may start"
	}
	format := "the image %s %s and does not hold it"
	if view.pod != nil {
		format = "the container %s %s, which the image lacks"
	}
	p.Message = fmt.Sprintf(format, verb, chainText(l.through(command).chain...))
	for _, name := range tried {
		if cause := view.brokenLinks(name); cause != nil {
			p.Message = fmt.Sprintf("the image %s %s, which leads to no file: %v", verb, name, cause)
			if errors.As(cause, new(*limits.Error)) {
				p.Code = finding.LimitExceeded
			}
		}
	}
	return p
}
