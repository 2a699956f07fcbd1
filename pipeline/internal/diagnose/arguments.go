package diagnose

import (
	"path"
	"slices"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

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
