package diagnose

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
)

// wrappers goes on where a native program is one that starts others.
type wrappers struct{ *follower }

var (
	// launcher matches the programs that start one of their arguments, in ways that are not followed exactly.
	launcher = regexp.MustCompile(`^(su|sudo|doas|runuser|setpriv|chroot|chpst|unshare|nsenter|time|xargs|` +
		`find|flock|setsid|stdbuf|numactl|taskset|ionice|chrt|prlimit|start-stop-daemon|s6-.+|ld(64)?[-.].*)$`)
	// emulatorName matches the programs that start those of another platform.
	emulatorName = regexp.MustCompile(`^(qemu-.+|box(64|86)|FEX\w*|wine(64)?)$`)
)

// followInto follows a shell or a wrapper. realName is the name of its file, once links are resolved.
func (w wrappers) followInto(l launch, realName string) {
	if w.view.windows {
		return
	}
	if path.Base(l.Args[0].Text) == "busybox" && len(l.Args) > 1 {
		l.Args = l.Args[1:]
	}
	name := path.Base(l.Args[0].Text)
	if shell.IsShell(name) {
		scripts(w).followShell(l, realName)
		return
	}
	inner := l.then(byWrapper, l.Command)
	inner.Args = l.Args[1:]
	// Its program replaces the script only if the wrapper does, and is missed by the wrapper in any case.
	inner.Exec = l.Exec || l.Certainty == shell.Certain
	switch name {
	case "tini", "tini-static", "docker-init", "dumb-init", "catatonit":
		at := slices.IndexFunc(inner.Args, func(w shell.Word) bool { return w.Text == "--" })
		if at >= 0 && strings.HasPrefix(inner.Args[0].Text, "-") {
			inner.Args = inner.Args[at+1:]
		}
	case "gosu", "su-exec":
		if len(inner.Args) == 0 || inner.Args[0].Many {
			guesser(w).fromArguments(l.naming(l.Args...))
			return
		}
		// An unknown user is assumed to have every right.
		inner.user, _ = w.accounts.lookUp(inner.Args[0].Text)
		inner.Args = inner.Args[1:]
	case "env":
		inner.script = l.script
		inner.Command = withAssignments(inner.Command)
	case "timeout":
		if len(inner.Args) > 0 && !strings.HasPrefix(inner.Args[0].Text, "-") {
			inner.Args = inner.Args[1:]
		}
	case "nohup", "nice":
	default:
		w.followOther(l, name)
		return
	}
	switch {
	case len(inner.Args) == 0:
	case strings.HasPrefix(inner.Args[0].Text, "-"):
		// An option may take a value, or change where programs are looked for.
		w.changes.noteUnknown(l.At)
		guesser(w).fromArguments(l.naming(l.Args...))
	default:
		finder(w).follow(inner)
	}
}

// followOther takes the arguments of any other program for what it may start.
func (w wrappers) followOther(l launch, name string) {
	if !l.Named || l.guessed && l.Exec {
		w.lost = nil
		w.handedOver = w.handedOver || l.takesOver() && !launcher.MatchString(name)
	}
	switch {
	case emulatorName.MatchString(name):
	case l.hashbangs > 0:
		// An unknown interpreter may start a program that the #! line names.
		l.Args = l.Args[:max(slices.IndexFunc(l.Args, func(w shell.Word) bool { return w.Text == l.script }), 1)]
		guesser(w).fromArguments(l)
	case name == "su" && l.Input != nil:
		guesser(w).fromArguments(l.naming(l.Args[0], *l.Input))
	case l.by != byRuntime && !l.guessed && (l.Exec || launcher.MatchString(name)):
		guesser(w).fromArguments(l.naming(l.Args...))
	}
}

// withAssignments moves env's NAME=VALUE arguments into the environment.
func withAssignments(command shell.Command) shell.Command {
	command.Env = maps.Clone(command.Env)
	for len(command.Args) > 0 {
		first := command.Args[0]
		name, value, isAssignment := strings.Cut(first.Readings()[0], "=")
		switch {
		case first.Text == "-S", first.Text == "--":
		case !isAssignment || strings.HasPrefix(name, "-") || first.Many:
			return command
		case first.Known:
			command.Env[name] = shell.Literal(value)
		default:
			command.Env[name] = shell.Word{}
		}
		command.Args = command.Args[1:]
	}
	return command
}
