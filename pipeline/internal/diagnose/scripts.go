package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

func isShell(name string) bool { return slices.Contains([]string{"sh", "ash", "dash", "bash"}, name) }

// shellOption matches a shell's options, except those that read profiles or standard input, or that run nothing.
var shellOption = regexp.MustCompile(`^[-+][acefhmuvxBCEPT]*o?$`)

// followShell follows the script that a shell is given, as a file or after -c.
func (g *gatherer) followShell(l launch, bash bool) {
	script := shell.Script{Command: l.Command, Bash: bash}
	args := l.Args[1:]
	inline := false
	for len(args) > 0 && shellOption.MatchString(args[0].Text) && args[0].Text != "-" {
		count := 1
		if strings.HasSuffix(args[0].Text, "o") {
			count = min(2, len(args))
		}
		inline = inline || strings.Contains(args[0].Text, "c")
		script.Options = append(script.Options, args[:count]...)
		args = args[count:]
	}
	if len(args) > 0 && (args[0].Text == "--" || args[0].Text == "-") {
		args = args[1:]
	}
	_, readsProfile := l.Env["BASH_ENV"]
	switch {
	case len(args) == 0:
	case !args[0].Known || strings.HasPrefix(args[0].Text, "-") || bash && readsProfile:
		g.changes.noteUnread()
	case inline:
		script.Text, script.Args = args[0].Text, args[1:]
		if len(script.Args) == 0 {
			script.Args = l.Args[:1]
		}
		whole := g.followScript(l, "the command "+l.Args[0].Text+" -c", script)
		g.followed[script.Text] = g.followed[script.Text] || whole
	default:
		l.Args = args
		g.followOperand(l, script)
	}
}

// followOperand finds the script file that l's first argument names.
func (g *gatherer) followOperand(l launch, script shell.Script) {
	view, _ := g.view.of(l)
	name := view.absolute(l.Args[0].Text)
	entry, found := view.stat(name)
	if !found || g.changes.wrote(name, entry.Path) {
		g.changes.unknown = true
		return
	}
	if name != l.script {
		g.checkReadPermission(l, name, entry)
		if !slices.Contains(l.chain, name) {
			l = l.through(name)
		}
	}
	g.followScriptFile(l, name, entry, script)
}

// followScriptFile follows a file, which is the last of l's chain. script has the options of its shell.
func (g *gatherer) followScriptFile(l launch, name string, entry scan.Entry, script shell.Script) {
	script.Command = l.Command
	script.Text = entry.Text
	switch {
	case g.running[entry.Path]: // it starts itself again
	case entry.TextState == scan.TextKept:
		g.running[entry.Path] = true
		g.followScript(l, name, script)
		delete(g.running, entry.Path)
	case entry.TextState == scan.TextPastLimit:
		g.giveUpOn(l, name, "it is past the limits of what is kept")
	default:
		g.giveUpOn(l, name, "nothing marks it as a shell script, so its text was not kept")
	}
}

func (g *gatherer) followScript(l launch, name string, script shell.Script) (whole bool) {
	g.changes.noteText(script.Text)
	if l.Certainty == shell.Certain && len(l.chain) > 0 && g.Main == l.chain[len(l.chain)-1] {
		g.Main = "" // the shell is not what the command comes down to
	}
	whole, err := shell.Follow(script, scriptHost{g, l}, &g.budget)
	if err != nil {
		g.giveUpOn(l, name, err.Error())
	}
	if !whole {
		g.changes.noteUnread()
	}
	return whole
}

// giveUpOn says that a script could not be followed, so anything may have happened.
func (g *gatherer) giveUpOn(l launch, name, why string) {
	message := fmt.Sprintf("what %s starts was not checked: %s", name, why)
	g.problem(l, Problem{Code: finding.Unverified, Path: name, Message: message})
	g.changes.noteUnread()
}

// scriptHost is the image, as a script that has been launched sees it.
type scriptHost struct {
	*gatherer
	launch launch
}

func (h scriptHost) Run(command shell.Command) { h.follow(h.launch.then(byShell, command)) }

func (h scriptHost) Write(path shell.Word) { h.changes.write(path) }

func (h scriptHost) Read(path string) (string, shell.FileState) {
	entry, found := h.view.stat(path)
	switch {
	case h.changes.cover(path, entry.Path), !found && (h.Partial || h.changes.unknown):
		return "", shell.Unreadable
	case !found:
		return "", shell.Absent
	case entry.TextState == scan.TextPastLimit:
		h.giveUpOn(h.launch, path, "it is past the limits of what is kept")
	}
	if entry.TextState != scan.TextKept {
		return "", shell.Unreadable
	}
	h.changes.noteText(entry.Text)
	return entry.Text, shell.Readable
}

func (h scriptHost) RealPath(path string) (string, bool) {
	entry, found := h.view.stat(path)
	return entry.Path, found
}
