package diagnose

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// scripts follows what a shell is given.
type scripts struct{ *follower }

// shellOption matches a shell's options, except those that read standard input or run nothing.
var shellOption = regexp.MustCompile(`^([-+][acefhilmuvxBCEPT]*o?|--(login|noprofile|norc|posix))$`)

// readsProfile matches the options after which a shell first reads files of its own.
var readsProfile = regexp.MustCompile(`^(-\w*[il]\w*|--login)$`)

// followShell follows the script that a shell is given, as a file or after -c.
func (s scripts) followShell(l launch, realName string) {
	bash := realName == "bash"
	script := shell.Script{Command: l.Command, Bash: bash, Dash: realName == "dash"}
	args := l.Args[1:]
	_, hasStartupFile := l.Env["BASH_ENV"]
	inline, profile := false, bash && hasStartupFile
	for len(args) > 0 && shellOption.MatchString(args[0].Text) && args[0].Text != "-" {
		count := 1
		if strings.HasSuffix(args[0].Text, "o") {
			count = min(2, len(args))
		}
		profile = profile || readsProfile.MatchString(args[0].Text)
		if !strings.HasPrefix(args[0].Text, "--") {
			inline = inline || strings.Contains(args[0].Text, "c")
			script.Options = append(script.Options, args[:count]...)
		}
		args = args[count:]
	}
	if len(args) > 0 && (args[0].Text == "--" || args[0].Text == "-") {
		args = args[1:]
	}
	if profile && len(args) > 0 {
		l = l.atMost(shell.Likely)
		l.OpenEnv = true
		l.Env = withUnknownPath(l.Env)
		s.changes.noteUnread(l.At)
	}
	switch {
	case len(args) == 0 && l.Input == nil:
	case len(args) == 0:
		script.Text, script.Args = *l.Input, l.Args[:1]
		s.follow(l, "the input of "+l.Args[0].Text, script)
	case strings.HasPrefix(args[0].Text, "-"):
		s.changes.noteUnread(l.At)
		guesser(s).fromArguments(l.naming(l.Args...))
	case inline:
		script.Command = l.Command
		script.Text, script.Args = args[0], args[1:]
		if len(script.Args) == 0 {
			script.Args = l.Args[:1]
		}
		unknowns := s.unknowns
		s.follow(l, "the command "+l.Args[0].Text+" -c", script)
		if s.unknowns == unknowns && !profile {
			s.inline[script.Text.Text] = true
		}
	default:
		l.Args = args
		s.followOperand(l, script)
	}
}

// withUnknownPath adds to PATH the folders that a profile may.
func withUnknownPath(env map[string]shell.Word) map[string]shell.Word {
	env = maps.Clone(env)
	env["PATH"] = shell.Either(env["PATH"], shell.Word{})
	return env
}

// followOperand finds the script file that l's first argument names.
func (s scripts) followOperand(l launch, script shell.Script) {
	view := s.view.of(l)
	if operand := l.Args[0]; !operand.Known || !path.IsAbs(operand.Text) && !l.Dir.Known {
		s.followMatches(l, script)
		return
	}
	name := view.absolute(l.Args[0].Text)
	entry, found := view.stat(name)
	// bash also looks for a script on PATH.
	if _, _, isOnPath := view.find(l.Args[0].Text); !found && (!script.Bash || !isOnPath) {
		finder(s).reportMissing(l.then(byShell, l.Command), view, name)
	}
	if !found || s.changes.wrote(name, entry.Path) {
		s.changes.noteUnknown(l.At)
		l = l.atMost(shell.Possible)
	}
	if !found {
		return
	}
	if name != l.script {
		s.accounts.checkReadPermission(l, name, entry)
		if !slices.Contains(l.chain, name) {
			l = l.through(name)
		}
	}
	s.followFile(l, name, entry, script)
}

// followMatches follows each script that l's first argument may name.
func (s scripts) followMatches(l launch, script shell.Script) {
	s.changes.noteUnread(l.At)
	l = l.atMost(shell.Possible)
	for _, args := range shell.Alternatives(l.Args) {
		for _, name := range s.view.of(l).match(args[0].Readings()[0]) {
			entry, _ := s.view.stat(name)
			l.Args = append(shell.Literals(name), args[1:]...)
			s.followFile(l.through(name), name, entry, script)
		}
	}
}

// followFile follows a file, which is the last of l's chain. script has the options of its shell.
func (s scripts) followFile(l launch, name string, entry scan.Entry, script shell.Script) {
	script.Command = l.Command
	script.Text = shell.Literal(entry.Text)
	switch {
	case s.running[entry.Path]: // it starts itself again
	case entry.TextState == scan.TextKept:
		s.running[entry.Path] = true
		s.follow(l, name, script)
		delete(s.running, entry.Path)
	case entry.TextState == scan.TextPastLimit:
		s.giveUpOn(l, name, "it is past the limits of what is kept")
	default:
		s.giveUpOn(l, name, "nothing marks it as a shell script, so its text was not kept")
	}
}

func (s scripts) follow(l launch, name string, script shell.Script) {
	s.changes.noteText(script.Text.Text)
	if l.Certainty == shell.Certain && len(l.chain) > 0 && s.main == l.chain[len(l.chain)-1] {
		s.main = "" // the shell is not what the command comes down to
	}
	script.File, script.Questions = name, s.questions
	if err := shell.Follow(script, scriptHost{s.follower, l}, s.budget(l)); err != nil {
		s.giveUpOn(l, name, err.Error())
	}
}

// scriptHost is the image, as a script that has been launched sees it.
type scriptHost struct {
	*follower
	launch launch
}

func (h scriptHost) Run(command shell.Command) {
	finder{h.follower}.follow(h.launch.then(byShell, command))
}

func (h scriptHost) Write(name shell.Word) {
	// Output to a folder fails. A script gets there where the image's user is meant to set a variable.
	if !name.Known || !h.view.isFolder(name.Text) {
		h.changes.write(name)
	}
}

func (h scriptHost) Match(reading string) []string { return h.view.match(reading) }

func (h scriptHost) Unparsed(e shell.SyntaxError) {
	l := h.launch
	if !e.LineEndings || e.Certainty == shell.Possible {
		h.giveUpOn(l, e.File, "it cannot be parsed as shell: "+e.Cause.Error())
		return
	}
	l.Certainty = e.Certainty
	message := l.subject(e.File) + " has Windows line endings, so its shell cannot parse it"
	h.problem(l, Problem{Code: finding.NotExecutable, Path: e.File, Message: message})
}

func (h scriptHost) Read(name string) (string, shell.FileState) {
	entry, found := h.view.stat(name)
	switch {
	case h.changes.cover(name, entry.Path), !found && (h.partial || h.changes.unknown):
		return "", shell.Unreadable
	case !found:
		return "", shell.Absent
	case entry.TextState == scan.TextPastLimit:
		h.giveUpOn(h.launch, name, "it is past the limits of what is kept")
	}
	if entry.TextState != scan.TextKept {
		return "", shell.Unreadable
	}
	h.changes.noteText(entry.Text)
	return entry.Text, shell.Readable
}

func (h scriptHost) RealPath(name string) (string, bool) {
	entry, found := h.view.stat(name)
	return entry.Path, found
}
