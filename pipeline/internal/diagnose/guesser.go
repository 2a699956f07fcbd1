package diagnose

import (
	"path"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// guesser starts each program that a command's arguments name. That covers the
// wrappers which cannot be followed: they nearly always start what they are given.
type guesser struct{ *follower }

func (g guesser) fromArguments(command launch) {
	if command.depth > maxLaunchDepth {
		return
	}
	command.guessed = true
	command.by = byWrapper
	for i := 1; i < len(command.Args); i++ {
		for _, argument := range command.Args[i].Readings() {
			if g.inline[argument] {
				continue
			}
			for _, word := range wordsIn(argument) {
				l := command
				l.isOptionValue = isOption(command.Args[i-1].Text)
				// The value of --exec=PROGRAM is less often a program than an argument of its own is.
				if _, value, found := strings.Cut(word, "=/"); found && isOption(word) {
					l, word = l.naming(), "/"+value
				}
				l.Args = shell.Literals(word)
				if word == argument {
					l.Args = append(l.Args, command.Args[i+1:]...)
				}
				g.guess(l, word)
			}
		}
	}
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") && word != "--" }

func wordsIn(argument string) []string {
	words := text.SplitAny(argument, " \t\n;&|()<>`'\"")
	if len(words) > 1 {
		return append(words, argument) // a path may hold spaces
	}
	return words
}

// guess starts the programs that a word names.
func (g guesser) guess(l launch, word string) {
	if strings.HasPrefix(word, "-") || !hasName(word) || !g.budget(l).Spend(1) {
		return
	}
	view := g.view.of(l)
	var names []string
	if !shell.IsExact(word) || !view.isSureOf(word) {
		names = view.matchCommand(word)
	} else if name, _, found := view.find(word); found {
		names = []string{name}
	} else if name, _, found := view.find("./" + word); found && !l.Named {
		names = []string{name}
	}
	if len(names) == 0 && !g.changes.bring(view.candidates(word)...) {
		p := missingCommand(l.atMost(shell.Possible), view, word)
		g.noteLack(l.atMost(shell.Possible), word, p)
	}
	for _, name := range names {
		entry, _ := view.stat(name)
		if entry.Kind == scan.Regular && !g.isProgram(entry) && !within(g.changes.permitted, entry.Path) {
			p := cannotExecute(l, name, entry, "may be started, but cannot be executed")
			g.noteLack(l.atMost(shell.Possible), word, p)
		}
		again := g.guesses[entry.Path] && !shell.IsShell(path.Base(name))
		if !g.isProgram(entry) || again || g.changes.wrote(name, entry.Path) {
			continue
		}
		g.guesses[entry.Path] = !l.Named
		g.start(l, word, name, entry)
	}
}

func (g guesser) start(l launch, word, name string, entry scan.Entry) {
	if !shell.IsExact(word) {
		l.Args[0] = shell.Literal(name)
	}
	before := len(g.problems)
	kernel(g).start(l, word, name, entry)
	if entry.Code.Format != platforms.Script {
		return
	}
	// Another program may only read the script.
	for i := before; i < len(g.problems); i++ {
		if p := &g.problems[i]; !p.Uncertain {
			*p = g.asUncertain(l, *p)
		}
	}
}

func (g guesser) isProgram(entry scan.Entry) bool {
	code := entry.Code
	return code != nil && !code.Object && code.Format != platforms.Portable && (entry.Runnable || g.view.windows)
}
