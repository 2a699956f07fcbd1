package diagnose

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// Problem is something that stops a start-up file whatever the labels say.
type Problem struct {
	Code          finding.Code
	Path, Message string
	// Of is the file's own platform, if it has one.
	Of platforms.Platform
}

// mostInterpreters is how many #! lines Linux follows.
const mostInterpreters = 4

func (g *gatherer) followStartup() {
	process := g.view.process
	g.Main = g.followCommand(slices.Concat(process.Entrypoint, process.Cmd))
	switch test := process.Healthcheck.Test; {
	case len(test) < 2:
	case test[0] == "CMD":
		g.followCommand(test[1:])
	case test[0] == "CMD-SHELL" && len(process.Shell) > 0:
		g.followCommand(slices.Concat(process.Shell, test[1:]))
	case test[0] == "CMD-SHELL" && !g.view.windows:
		g.followCommand(append([]string{"/bin/sh", "-c"}, test[1:]...))
	}
}

// followCommand weighs a command's program and every argument that names one,
// which covers env, sh -c and init wrappers alike. It returns the last of them.
func (g *gatherer) followCommand(command []string) (last string) {
	if len(command) == 0 || command[0] == "" {
		return ""
	}
	if name, entry, ok := g.view.find(command[0]); !ok {
		g.problem(finding.EntrypointMissing, command[0], nil, "the image starts %s and does not hold it", command[0])
	} else if g.start(name, entry, 0) {
		last = name
	}
	g.followWrapped(command)
	for name, entry := range g.programsIn(command[1:]) {
		if last = ""; g.startArgument(name, entry, 0) {
			last = name
		}
	}
	return last
}

// programsIn yields the programs and scripts that arguments name.
func (g *gatherer) programsIn(arguments []string) iter.Seq2[string, scan.Entry] {
	return func(yield func(string, scan.Entry) bool) {
		for _, argument := range arguments {
			words := strings.FieldsFunc(argument, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>`'\"", r) })
			if len(words) > 1 {
				words = append(words, argument) // a path may hold spaces
			}
			for _, word := range words {
				name, entry, ok := g.view.find(word)
				if !ok {
					name, entry, ok = g.view.find("./" + word)
				}
				if ok && entry.Code != nil && !entry.Code.Object && (entry.Runnable || g.view.windows) && !yield(name, entry) {
					return
				}
			}
		}
	}
}

// startArgument is start for a file that another program may read instead of
// running: `python app.py` works whatever the script's first line says.
func (g *gatherer) startArgument(name string, entry scan.Entry, depth int) (native bool) {
	if entry.Code.Format == platforms.Portable {
		return false
	}
	before := len(g.Problems)
	native = g.start(name, entry, depth)
	if entry.Code.Format == platforms.Script {
		g.Problems = g.Problems[:before]
	}
	return native
}

// start follows a file as the kernel would, and reports whether it is native code.
func (g *gatherer) start(name string, entry scan.Entry, depth int) (native bool) {
	code := entry.Code
	switch {
	case code != nil && code.Format == platforms.Portable, g.view.windows && (code == nil || code.Format == platforms.Script):
		return false
	case entry.Kind != scan.Regular:
		g.problem(finding.NotExecutable, name, nil, "%s is started, but it is not a file", name)
		return false
	case code == nil:
		g.problem(finding.NotExecutable, name, nil, "%s is started, but it is neither a program nor a script with a #! line", name)
		return false
	case code.Damage != "":
		g.problem(finding.NotExecutable, name, nil, "%s cannot be loaded: %s", name, code.Damage)
		return false
	case code.Object:
		g.problem(finding.NotExecutable, name, nil, "%s is started, but it is an object file, not a program", name)
		return false
	case !entry.Runnable && !g.view.windows:
		g.problem(finding.NotExecutable, name, code, "%s is started, but it has no execute permission", name)
	}
	if code.Format == platforms.Script {
		g.followScript(name, code.Interpreter, depth)
		return false
	}
	if !g.seen[entry.Path] {
		g.seen[entry.Path], g.Startup = true, append(g.Startup, File{name, code})
		g.followLoader(name, code, depth)
	}
	return true
}

func (g *gatherer) followLoader(name string, code *platforms.Executable, depth int) {
	if code.Interpreter == "" || depth > mostInterpreters {
		return
	}
	if loader, ok := g.view.stat(g.view.absolute(code.Interpreter)); ok {
		g.start(path.Clean(code.Interpreter), loader, mostInterpreters+1)
	} else {
		g.problem(finding.LoaderMissing, name, code, "%s needs the dynamic loader %s, which the image lacks", name, code.Interpreter)
	}
}

func (g *gatherer) followScript(name, line string, depth int) {
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) == 0 || depth >= mostInterpreters {
		g.problem(finding.NotExecutable, name, nil, "the #! line of %s leads to no program", name)
		return
	}
	interpreter, ok := g.view.stat(g.view.absolute(words[0]))
	switch {
	case ok:
		g.start(g.view.absolute(words[0]), interpreter, depth+1)
	case strings.HasSuffix(words[0], "\r"):
		g.problem(finding.LoaderMissing, name, nil, "%s has Windows line endings, so its interpreter %q is not found", name, words[0])
	default:
		g.problem(finding.LoaderMissing, name, nil, "%s needs the interpreter %s, which the image lacks", name, words[0])
	}
	if inner := wrapped(words); inner != nil {
		if _, _, found := g.view.find(inner[0]); !found {
			g.problem(finding.LoaderMissing, name, nil, "%s needs the interpreter %q, which the image lacks", name, inner[0])
		}
	}
	for argument, entry := range g.programsIn(words[1:]) {
		// Once each, or scripts that name each other would multiply.
		if key := "#!" + entry.Path; !g.seen[key] {
			g.seen[key] = true
			g.startArgument(argument, entry, depth+1)
		}
	}
}

func (g *gatherer) problem(code finding.Code, name string, of *platforms.Executable, format string, args ...any) {
	p := Problem{Code: code, Path: name, Message: fmt.Sprintf(format, args...)}
	if of != nil {
		p.Of = of.Platform
	}
	// What is missing may be in a layer that could not be seen.
	if !slices.Contains(g.Problems, p) && (!g.Partial || code == finding.NotExecutable) {
		g.Problems = append(g.Problems, p)
	}
}
