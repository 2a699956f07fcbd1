package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

const (
	// maxProblems bounds the problems of one code in one image.
	maxProblems = 20
	// maxCommands bounds the names of commands that are remembered.
	maxCommands = 4096
)

// trace is what has been learnt so far from following an image's start. The rules of start-up all add to it.
type trace struct {
	view    *view
	changes changes
	// partial means that some layers could not be seen.
	partial bool
	// followed and named are the steps taken for what a run reaches, and for what is only named.
	followed, named shell.Budget

	// gaveUp is what was said when the steps ran out.
	gaveUp    string
	questions shell.Questions
	// setting is the part of a container that is being followed.
	setting pod.Setting

	problems []Problem
	// startup has the native files that every run needs, and main the one that the command comes down to.
	startup []File
	main    string
	// starts has all that may be started, by its real path.
	starts map[string]*start
	// commands says what each name of a command leads to, under its spelling for all platforms.
	commands map[string]Command
	// takeover is the lack of the first program that was to take over the container, or nil.
	takeover *Problem
}

// start is a file that may be started.
type start struct {
	File
	unsure string
	// mustStart means that it is among the startup files, and exec that it takes over from a script.
	mustStart, exec bool
	// isLibrary marks what a program opens, which is checked as the image has it.
	isLibrary bool
	// onAnyPlatform means that a script may start it without having asked for the processor.
	onAnyPlatform bool
	// checked means that faults has what keeps it from loading, and direct that a run was seen to reach that check.
	checked, direct bool
	faults          []Problem
}

func (t *trace) budget(l launch) *shell.Budget {
	if l.Named {
		return &t.named
	}
	return &t.followed
}

// certainty says how sure it is that the image fails if a launch does.
func (t *trace) certainty(l launch) shell.Certainty {
	// The config's own programs are judged as they are, whatever a script did before.
	if t.changes.unknown && l.by != byRuntime && !l.guessed {
		return min(l.Certainty, shell.Likely)
	}
	return l.Certainty
}

// unsure says where the way to a launch stopped being certain.
func (t *trace) unsure(l launch) string {
	if place := cmp.Or(l.Unsure, t.changes.unknownSince, l.At); place != (shell.Place{}) {
		return place.String()
	}
	if len(l.chain) > 0 {
		return l.chain[len(l.chain)-1]
	}
	return "the config's arguments"
}

// problem records what goes wrong in a launch on which the start depends.
func (t *trace) problem(l launch, p Problem) {
	// What is missing may be in a layer that could not be seen.
	if l.Certainty == shell.Possible || t.partial && p.Code != finding.NotExecutable {
		return
	}
	if t.certainty(l) < shell.Certain {
		p = t.asUncertain(l, p)
	}
	p.setting = cmp.Or(p.setting, t.setting)
	alike := filter.Where(t.problems, func(q Problem) bool { return q.Code == p.Code && q.Uncertain == p.Uncertain })
	if len(alike) < maxProblems {
		t.problems = withProblem(t.problems, p)
	}
}

// asUncertain makes a warning of an error, which says why it is one.
func (t *trace) asUncertain(l launch, p Problem) Problem {
	p.Uncertain = true
	if finding.New(p.Code, "", "", "").Severity == finding.Error {
		p.Unsure = t.unsure(l)
	}
	return p
}

// fault records why a file that may be started cannot load.
func (t *trace) fault(l launch, realPath string, p Problem) {
	p.setting = t.setting
	t.problem(l, p)
	if s := t.starts[realPath]; s != nil && !t.partial && len(s.faults) < maxProblems {
		s.faults = withProblem(s.faults, p)
	}
}

// file is the one that a launch starts, with the way to it.
func (t *trace) file(l launch, name string, entry scan.Entry) File {
	f := fileOf(name, entry)
	f.Chain, f.setting = l.subject(name), t.setting
	return f
}

// mayAppear reports whether a file that the image lacks may be at one of the paths by the time of a launch.
func (t *trace) mayAppear(l launch, names ...string) bool {
	return t.view.isMounted(names...) || l.isLater() && t.changes.bring(names...)
}

// mayStart records a program or a script.
func (t *trace) mayStart(l launch, name string, entry scan.Entry) *start {
	s := t.starts[entry.Path]
	if s == nil {
		s = &start{}
		t.starts[entry.Path] = s
	}
	s.onAnyPlatform = s.onAnyPlatform || !l.ByPlatform && (!l.Named || s.Executable == nil)
	exec := l.Exec && l.hashbangs == 0
	if s.Executable == nil || exec && !s.exec {
		s.File = t.file(l, name, entry)
		s.unsure, s.exec = t.unsure(l), exec
	}
	return s
}

// mustStart records a native file without which the image fails.
func (t *trace) mustStart(l launch, name string, entry scan.Entry) {
	if s := t.mayStart(l, name, entry); !s.mustStart {
		s.mustStart = true
		t.startup = append(t.startup, t.file(l, name, entry))
	}
}

// noteCommand records what a command's name leads to. A file outweighs the lack of one, and a lack that matters more
// outweighs one that matters less.
func (t *trace) noteCommand(name string, command Command) {
	key := withoutPlatform(name)
	earlier, known := t.commands[key]
	mattersMore := command.Need > earlier.Need || command.Need == earlier.Need && command.Exec && !earlier.Exec
	saysMore := earlier.Lack != nil && (command.Lack == nil || mattersMore)
	if saysMore || !known && len(t.commands) < maxCommands {
		t.commands[key] = command
	}
}

// noteLack records that a command leads to no program.
func (t *trace) noteLack(l launch, name string, p Problem) {
	command := Command{Lack: &p, Need: mayRun, Exec: l.Exec}
	switch {
	case t.certainty(l) == shell.Certain:
		command.Need = needed
	case l.ByPlatform:
		command.Need = forOnePlatform
	case t.questions.TestedFor(name), l.isOptionValue && !strings.Contains(name, "/"):
		command.Need = optional
	case l.Certainty > shell.Possible:
		command.Need = needed
	}
	t.noteCommand(name, command)
	// A workload's PATH or working folder may come from elsewhere.
	mayBeFound := t.view.pod != nil && (t.view.pod.MoreEnv || !l.Env["PATH"].Known || !l.Dir.Known)
	mayBePermitted := p.Code == finding.NotExecutable && t.changes.mayPermit(p.Path)
	if l.takesOver() && !l.isIndirect() && !mayBeFound && !mayBePermitted && t.takeover == nil {
		t.takeover = &p
	}
}

// giveUpOn says that a script could not be followed, so anything may have happened.
func (t *trace) giveUpOn(l launch, name, why string) {
	// One limit ends each script on the way to the one that passed it.
	if why != t.gaveUp || l.Named {
		t.notChecked(l, name, fmt.Sprintf("what %s starts was not checked: %s", name, why))
	}
	if !l.Named && !t.followed.Spend(0) {
		t.gaveUp = why
	}
	t.changes.noteUnread(l.At)
}

// notChecked says what was not reached, if a run may get that far.
func (t *trace) notChecked(l launch, name, message string) {
	if !l.Named {
		t.problem(always, Problem{Code: finding.Unverified, Path: name, Message: message})
	}
}

func cannotExecute(l launch, name string, entry scan.Entry, why string) Problem {
	p := Problem{Code: finding.NotExecutable, Path: name, Message: l.subject(name) + " " + why}
	if isNative(entry.Code) {
		p.Of = entry.Code.Platform
	}
	return p
}
