package diagnose

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// followInto goes on where a native program is one that starts others: a shell or a known wrapper.
// realName is the name of its file, once links are resolved.
func (g *gatherer) followInto(l launch, realName string) {
	if g.view.windows {
		return
	}
	if path.Base(l.Args[0].Text) == "busybox" && len(l.Args) > 1 {
		l.Args = l.Args[1:]
	}
	name := path.Base(l.Args[0].Text)
	if isShell(name) {
		g.followShell(l, realName == "bash")
		return
	}
	inner := l.then(byWrapper, l.Command)
	inner.Args = l.Args[1:]
	inner.Exec = true
	switch name {
	case "tini", "tini-static", "docker-init", "dumb-init", "catatonit":
		at := slices.IndexFunc(inner.Args, func(w shell.Word) bool { return w.Text == "--" })
		if at >= 0 && strings.HasPrefix(inner.Args[0].Text, "-") {
			inner.Args = inner.Args[at+1:]
		}
	case "gosu", "su-exec":
		if len(inner.Args) == 0 || inner.Args[0].Many {
			return
		}
		// An unknown user is assumed to have every right.
		inner.user, _ = g.lookUpUser(inner.Args[0].Text)
		inner.Args = inner.Args[1:]
	case "env":
		inner.script = l.script
		inner.Command = withAssignments(inner.Command)
	case "nohup", "nice":
	default:
		if l.hashbangs > 0 {
			// An unknown interpreter may start a program that the #! line names.
			l.Args = l.Args[:max(slices.IndexFunc(l.Args, func(w shell.Word) bool { return w.Text == l.script }), 1)]
			g.guessFromArguments(l)
		}
		return
	}
	switch {
	case len(inner.Args) == 0:
	case strings.HasPrefix(inner.Args[0].Text, "-"):
		// An option may take a value, or change where programs are looked for.
		g.changes.unknown = true
	default:
		g.follow(inner)
	}
}

// withAssignments moves env's NAME=VALUE arguments into the environment.
func withAssignments(command shell.Command) shell.Command {
	command.Env = maps.Clone(command.Env)
	for len(command.Args) > 0 {
		first := command.Args[0].Text
		name, value, isAssignment := strings.Cut(first, "=")
		switch {
		case first == "-S", first == "--":
		case isAssignment && !strings.HasPrefix(name, "-"):
			command.Env[name] = shell.Literal(value)
		default:
			return command
		}
		command.Args = command.Args[1:]
	}
	return command
}

// guessFromArguments starts each program that a command's arguments name. That
// covers the wrappers which cannot be followed: they nearly always start what they are given.
func (g *gatherer) guessFromArguments(command launch) {
	command.guessed = true
	command.by = byWrapper
	for i := 1; i < len(command.Args); i++ {
		argument := command.Args[i].Text
		if g.followed[argument] {
			continue
		}
		for _, word := range wordsIn(argument) {
			l := command
			l.Args = shell.Literals(word)
			if word == argument {
				l.Args = command.Args[i:]
			}
			g.guess(l)
		}
	}
}

func wordsIn(argument string) []string {
	words := text.SplitAny(argument, " \t\n;&|()<>`'\"")
	if len(words) > 1 {
		return append(words, argument) // a path may hold spaces
	}
	return words
}

func (g *gatherer) guess(l launch) {
	name, entry, found := g.view.find(l.Args[0].Text)
	if !found {
		name, entry, found = g.view.find("./" + l.Args[0].Text)
	}
	if !found || !g.isProgram(entry) || g.guessed[entry.Path] && !isShell(path.Base(name)) || !g.budget.Spend(1) {
		return
	}
	g.guessed[entry.Path] = true
	if g.changes.wrote(name, entry.Path) {
		return
	}
	if entry.Code.Format != platforms.Script {
		g.start(l, name, entry)
		return
	}
	// Another program may read the script: `python app.py` works whatever its first line says.
	before := slices.Clone(g.Problems)
	g.start(l, name, entry)
	g.Problems = before
}

func (g *gatherer) isProgram(entry scan.Entry) bool {
	code := entry.Code
	return code != nil && !code.Object && code.Format != platforms.Portable && (entry.Runnable || g.view.windows)
}
