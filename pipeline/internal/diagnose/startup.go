package diagnose

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// follower follows an image's start from program to program. Its parts each have the rules of one step.
type follower struct {
	*trace
	accounts accounts
	loader   loader
	runtimes runtimes

	// guesses and running have the real paths of the arguments that were taken for programs, and of the
	// scripts that are being followed.
	guesses, running map[string]bool
	// inline has the text of each inline script in which all code could be seen.
	inline map[string]bool
	// unknowns counts the commands that could not be worked out, and lost is the last, until a program is reached.
	unknowns int
	lost     *launch
	// handedOver means that a program other than a shell or a wrapper may take over the container.
	handedOver bool
	// ranMounted means that a mounted program or script has been started.
	ranMounted bool
	// supervised means that the usual folders of services have been followed.
	supervised bool
}

// followStartup follows the config's command and health check.
func followStartup(v *view, partial bool) *follower {
	t := &trace{
		view: v, partial: partial, changes: changes{view: v},
		starts: map[string]*start{}, commands: map[string]Command{}, questions: shell.NewQuestions(),
	}
	volumes := slices.Sorted(maps.Keys(v.process.Volumes))
	for _, volume := range volumes[:min(len(volumes), maxWritten)] {
		t.changes.volumes = append(t.changes.volumes, path.Join("/", volume), v.fs.RealPath(path.Join("/", volume)))
	}
	t.changes.volumes = append(t.changes.volumes, v.mounts...)
	f := &follower{
		trace: t, accounts: accounts{t}, loader: newLoader(t),
		runtimes: runtimes{languages: map[string]shell.Certainty{}},
		guesses:  map[string]bool{}, running: map[string]bool{}, inline: map[string]bool{},
	}
	user := f.accounts.checkUser()
	if p, isFile := workingDirProblem(v); isFile {
		t.problem(always, p)
	}
	t.setting = pod.OfCommand
	command := slices.Concat(v.process.Entrypoint, v.process.Cmd)
	f.followConfig(launch{user: user}, command)
	f.reportLost()
	f.reportNoTakeover()
	main := t.main
	if v.pod != nil {
		podRules{f}.checkNonRoot()
		podRules{f}.checkHasCommand(command)
		podRules{f}.followChecks(user)
	}
	t.setting = pod.OfHealthcheck
	f.followCheck(healthCommand(v), user)
	t.main = main
	if !t.named.Spend(0) && t.gaveUp == "" {
		t.notChecked(always, "", "not all that its scripts may start was checked: they are past the limit on steps")
	}
	return f
}

// reportLost says so if the trace ends in a command that cannot be worked out, unless a problem explains that.
func (f *follower) reportLost() {
	explains := func(p Problem) bool { return p.Code == finding.Unverified || p.Code == finding.NotExecutable }
	if f.lost == nil || f.lost.At == (shell.Place{}) || f.handedOver || slices.ContainsFunc(f.problems, explains) {
		return
	}
	if start := f.view.pod; start != nil && start.HasUnknowns() {
		return
	}
	message := fmt.Sprintf("what is started at %s cannot be known without running it, and was not checked", f.lost.At)
	f.notChecked(*f.lost, f.lost.chain[len(f.lost.chain)-1], message)
}

// reportNoTakeover warns if each program that a script was to hand the container to is lacking.
func (f *follower) reportNoTakeover() {
	if f.takeover != nil && !f.handedOver && !slices.ContainsFunc(f.problems, f.takeover.hasCauseOf) {
		p := *f.takeover
		p.Uncertain = true
		f.problem(always, p)
	}
}

func healthCommand(v *view) []string {
	switch test := v.process.Healthcheck.Test; {
	case len(test) < 2:
	case test[0] == "CMD":
		return test[1:]
	case test[0] == "CMD-SHELL" && len(v.process.Shell) > 0:
		return slices.Concat(v.process.Shell, test[1:])
	case test[0] == "CMD-SHELL" && !v.windows:
		return append([]string{"/bin/sh", "-c"}, test[1:]...)
	}
	return nil
}

// workingDirProblem finds a file where the working folder must be. Runtimes make a folder that is only missing.
func workingDirProblem(v *view) (p Problem, found bool) {
	for name := v.workingDir; name != "/" && !v.windows; name = path.Dir(name) {
		if entry, exists := v.stat(name); exists {
			message := fmt.Sprintf("the WorkingDir is %s, and %s is not a folder", v.workingDir, name)
			p = Problem{Code: finding.NotExecutable, Path: name, Message: message, setting: pod.OfWorkingDir}
			return p, entry.Kind != scan.Folder
		}
	}
	return Problem{}, false
}

// followCheck follows a command that the runtime starts beside the container's own.
func (f *follower) followCheck(command []string, user *account) {
	// Nearly every start-up script does something that may change any file, and hardly any installs what a probe runs.
	f.changes.unknown = f.changes.unknown && f.view.pod == nil
	f.followConfig(launch{user: user, inCheck: true}, command)
}

// followConfig follows a command of the config, and then each argument that names a program.
func (f *follower) followConfig(l launch, command []string) {
	if len(command) == 0 || command[0] == "" {
		return
	}
	l.inPlainScript = isPlainScript(command)
	l.Command = shell.Command{
		Args: wordsOf(command), Env: f.view.environment(), Dir: wordOf(f.view.workingDir),
		Certainty: shell.Certain, Exec: true,
	}
	finder{f}.follow(l)
	// Init containers often only copy a program into a volume.
	if f.view.pod == nil || !slices.Contains(copiers, path.Base(command[0])) {
		guesser{f}.fromArguments(l)
	}
}
