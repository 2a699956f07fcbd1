package diagnose

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// maxLaunchDepth bounds how many programs and scripts start one another in a row.
const maxLaunchDepth = 32

// starter is what starts a program. They differ in what they forgive.
type starter int

const (
	// byRuntime still has the container's capabilities.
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
	// hashbangs counts the #! lines that the kernel has followed, and depth all that came before.
	hashbangs, depth int
}

// then is the launch of a command by the program that l starts.
func (l launch) then(by starter, command shell.Command) launch {
	return launch{Command: command, by: by, user: l.user, chain: l.chain, guessed: l.guessed, depth: l.depth + 1}
}

// through notes that the way leads through a file.
func (l launch) through(name string) launch {
	l.chain = append(slices.Clip(l.chain), name)
	return l
}

func chainText(names ...string) string { return strings.Join(names, " -> ") }

func (g *gatherer) followStartup() {
	process := g.view.process
	user := g.checkUser()
	g.followCommand(slices.Concat(process.Entrypoint, process.Cmd), user)
	main := g.Main
	switch test := process.Healthcheck.Test; {
	case len(test) < 2:
	case test[0] == "CMD":
		g.followCommand(test[1:], user)
	case test[0] == "CMD-SHELL" && len(process.Shell) > 0:
		g.followCommand(slices.Concat(process.Shell, test[1:]), user)
	case test[0] == "CMD-SHELL" && !g.view.windows:
		g.followCommand(append([]string{"/bin/sh", "-c"}, test[1:]...), user)
	}
	g.Main = main
}

// followCommand follows a command of the config, and then each argument that names a program.
func (g *gatherer) followCommand(command []string, user *account) {
	if len(command) == 0 || command[0] == "" {
		return
	}
	l := launch{user: user, Command: shell.Command{
		Args: shell.Literals(command...), Env: g.view.environment(), Dir: shell.Literal(g.view.workingDir),
		Certainty: shell.Certain, Exec: true,
	}}
	g.follow(l)
	g.guessFromArguments(l)
}

// follow finds a command's program and starts it.
func (g *gatherer) follow(l launch) {
	// What the command does to the files concerns only those after it.
	defer g.changes.note(l.Command)
	if !g.budget.Spend(len(l.Args)) || l.depth > maxLaunchDepth {
		g.giveUpOn(l, l.Args[0].Text, "it is past the limits on following scripts")
		return
	}
	command := l.Args[0]
	view, pathKnown := g.view.of(l)
	if !command.Known || !pathKnown && !strings.Contains(command.Text, "/") {
		return
	}
	name, entry, found := view.find(command.Text)
	if !found {
		g.reportMissing(l, view, command.Text)
		return
	}
	if l.by != byRuntime && g.changes.wrote(name, entry.Path) {
		l.Certainty = shell.Possible
	}
	g.start(l, name, entry)
}

func (g *gatherer) reportMissing(l launch, view *view, command string) {
	tried := view.candidates(command)
	// Some shells have commands built in that others look for, so only an exec counts.
	if !l.Exec || l.guessed || l.Certainty < shell.Certain || l.by == byShell && g.changes.bring(tried...) {
		return
	}
	if l.script != "" {
		message := fmt.Sprintf("%s needs the interpreter %q, which the image lacks", l.script, command)
		g.problem(l, Problem{Code: finding.LoaderMissing, Path: l.script, Needs: command, Message: message})
		return
	}
	p := Problem{Code: finding.EntrypointMissing, Path: command}
	p.Message = fmt.Sprintf("the image starts %s and does not hold it", chainText(l.through(command).chain...))
	for _, name := range tried {
		if cause := view.brokenLinks(name); cause != nil {
			p.Message = fmt.Sprintf("the image starts %s, which leads to no file: %v", name, cause)
			if errors.As(cause, new(*limits.Error)) {
				p.Code = finding.LimitExceeded
			}
		}
	}
	g.problem(l, p)
}

// start follows a file as the kernel would.
func (g *gatherer) start(l launch, name string, entry scan.Entry) {
	code := entry.Code
	isFile := entry.Kind == scan.Regular
	_, hasShell := g.view.stat("/bin/sh")
	switch {
	case code != nil && code.Format == platforms.Portable:
	case g.view.windows && (code == nil || code.Format == platforms.Script):
	case isFile && code == nil && entry.Runnable && hasShell && l.by != byRuntime && l.hashbangs == 0:
		g.followScriptFile(l.through(name), name, entry, shell.Script{})
	case !isFile:
		g.cannotExecute(l, name, nil, "is started, but it is not a file")
	case code == nil:
		g.cannotExecute(l, name, nil, "is started, but it is neither a program nor a script with a #! line")
	case code.Damage != "":
		g.cannotExecute(l, name, nil, "cannot be loaded: "+code.Damage)
	case code.Object:
		g.cannotExecute(l, name, nil, "is started, but it is an object file, not a program")
	case code.Format == platforms.Script:
		g.checkExecutePermission(l, name, entry)
		g.followHashbang(l, name, entry)
	default:
		g.checkExecutePermission(l, name, entry)
		g.startNative(l, name, entry)
	}
}

func (g *gatherer) cannotExecute(l launch, name string, code *platforms.Executable, why string) {
	p := Problem{Code: finding.NotExecutable, Path: name, Message: l.subject(name) + " " + why}
	if code != nil {
		p.Of = code.Platform
	}
	g.problem(l, p)
}

// subject names a file at the start of a message, with the way to it.
func (l launch) subject(name string) string {
	if len(l.chain) > 0 && l.chain[len(l.chain)-1] == name {
		return chainText(l.chain...)
	}
	return chainText(l.through(name).chain...)
}

func (g *gatherer) startNative(l launch, name string, entry scan.Entry) {
	if g.certainty(l) == shell.Certain {
		g.addStartup(l, name, entry)
		// A script's interpreter is not what the command comes down to.
		g.Main = ""
		if l.script == "" {
			g.Main = name
		}
	}
	if l.Certainty > shell.Possible {
		g.noteInterpreter(name, entry.Path)
		g.checkLoading(l, name, entry)
	}
	if entry.Mode&setID != 0 {
		l.user = nil
	}
	if l.hashbangs == 0 {
		l = l.through(name)
	}
	g.followInto(l, path.Base(entry.Path))
}

func (g *gatherer) addStartup(l launch, name string, entry scan.Entry) {
	if !g.seen[entry.Path] {
		g.seen[entry.Path] = true
		g.Startup = append(g.Startup,
			File{Path: name, Executable: entry.Code, Layer: entry.Layer, Chain: l.subject(name)})
	}
}

// maxHashbangs is how many #! lines Linux follows.
const maxHashbangs = 4

func (g *gatherer) followHashbang(l launch, name string, entry scan.Entry) {
	words := text.SplitAny(entry.Code.Interpreter, " \t")
	if len(words) == 0 || l.hashbangs >= maxHashbangs {
		if l.by == byRuntime || len(words) > 0 {
			g.cannotExecute(l, name, nil, "has a #! line that leads to no program")
		}
		return
	}
	g.checkReadPermission(l, name, entry)
	view, _ := g.view.of(l)
	interpreterName := view.absolute(words[0])
	interpreter, found := view.stat(interpreterName)
	if !found {
		why := fmt.Sprintf("needs the interpreter %s, which %s", words[0], view.whyMissing(interpreterName))
		if strings.HasSuffix(words[0], "\r") {
			why = fmt.Sprintf("has Windows line endings, so its interpreter %q is not found", words[0])
		}
		if l.by != byShell || !g.changes.bring(interpreterName) {
			g.problem(l,
				Problem{Code: finding.LoaderMissing, Path: name, Needs: words[0], Message: l.subject(name) + " " + why})
		}
		return
	}
	// The interpreter is given the script under the name by which it was asked for.
	asked := name
	if strings.Contains(l.Args[0].Text, "/") {
		asked = l.Args[0].Text
	}
	inner := l.through(name)
	inner.Args = slices.Concat(shell.Literals(words...), shell.Literals(asked), l.Args[1:])
	inner.script = name
	inner.hashbangs = l.hashbangs + 1
	g.start(inner, interpreterName, interpreter)
}

// maxProblems bounds the problems of one code in one image.
const maxProblems = 20

// Problem is something that stops an image, whatever its platform is said to be.
type Problem struct {
	Code          finding.Code
	Path, Message string
	// Needs names the library, interpreter or user that is missing.
	Needs string
	// Of is the file's own platform, if it has one.
	Of platforms.Platform
	// Uncertain makes a warning of what would be an error.
	Uncertain bool
	// Next is a warning's own next step, or "".
	Next string
}

// always stands for the launch of a problem that every run has.
var always = launch{Command: shell.Command{Certainty: shell.Certain}}

// certainty says how sure it is that the image fails if a launch does.
func (g *gatherer) certainty(l launch) shell.Certainty {
	// The config's own programs are judged as they are, whatever a script did before.
	if g.changes.unknown && l.by != byRuntime && !l.guessed {
		return min(l.Certainty, shell.Likely)
	}
	return l.Certainty
}

// problem records what goes wrong in a launch, once for each cause.
func (g *gatherer) problem(l launch, p Problem) {
	// What is missing may be in a layer that could not be seen.
	if l.Certainty == shell.Possible || g.Partial && p.Code != finding.NotExecutable {
		return
	}
	p.Uncertain = g.certainty(l) < shell.Certain
	at := slices.IndexFunc(g.Problems, func(other Problem) bool {
		return other.Code == p.Code && other.Path == p.Path && other.Needs == p.Needs
	})
	if at >= 0 {
		if g.Problems[at].Uncertain && !p.Uncertain {
			g.Problems[at] = p
		}
		return
	}
	alike := filter.Where(g.Problems, func(q Problem) bool { return q.Code == p.Code && q.Uncertain == p.Uncertain })
	if len(alike) < maxProblems {
		g.Problems = append(g.Problems, p)
	}
}
