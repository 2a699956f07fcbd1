package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// maxHashbangs is how many #! lines Linux follows.
const maxHashbangs = 4

// kernel starts a file as Linux would.
type kernel struct{ *follower }

// start follows the file that a command has led to.
func (k kernel) start(l launch, command, name string, entry scan.Entry) {
	code := entry.Code
	isFile := entry.Kind == scan.Regular
	_, hasShell := k.view.stat("/bin/sh")
	refuse := func(why string) {
		p := cannotExecute(l, name, entry, why)
		k.problem(l, p)
		k.noteCommand(command, Command{Lack: &p})
	}
	switch {
	case code != nil && code.Format == platforms.Portable:
	case k.view.windows && (code == nil || code.Format == platforms.Script):
	case isFile && code == nil && entry.Runnable && hasShell && l.by != byRuntime && l.hashbangs == 0:
		k.noteCommand(command, Command{File: entry.Path})
		scripts(k).followFile(l.through(name), name, entry, shell.Script{})
	case !isFile:
		refuse("is started, but it is not a file")
	case code == nil:
		refuse("is started, but it is neither a program nor a script with a #! line")
	case code.Damage != "":
		k.mayStart(l, name, entry)
		k.fault(l, entry.Path, cannotExecute(l, name, entry, "cannot be loaded: "+code.Damage))
	case code.Object:
		refuse("is started, but it is an object file, not a program")
	default:
		k.noteCommand(command, Command{File: entry.Path})
		k.startCode(l, name, entry)
	}
}

func (k kernel) startCode(l launch, name string, entry scan.Entry) {
	isScript := entry.Code.Format == platforms.Script
	if l.Named && isScript && k.starts[entry.Path] != nil {
		return
	}
	k.mayStart(l, name, entry)
	k.accounts.checkExecutePermission(l, name, entry)
	if isScript {
		k.followHashbang(l, name, entry)
	} else {
		k.startNative(l, name, entry)
	}
	if l.hashbangs == 0 {
		services(k).followSupervisor(l.through(name), path.Base(name))
	}
}

func (k kernel) startNative(l launch, name string, entry scan.Entry) {
	if k.certainty(l) == shell.Certain {
		k.mustStart(l, name, entry)
		// A script's interpreter is not what the command comes down to.
		k.main = ""
		if l.script == "" {
			k.main = name
		}
	}
	k.runtimes.note(k.trace, l, name, entry)
	k.loader.check(l, name, entry)
	checkCapabilities(k.trace, l, name, entry)
	if entry.Mode&setID != 0 {
		l.user = nil
	}
	if l.hashbangs == 0 {
		l = l.through(name)
	}
	wrappers(k).followInto(l, path.Base(entry.Path))
}

func (k kernel) followHashbang(l launch, name string, entry scan.Entry) {
	words := text.SplitAny(entry.Code.Interpreter, " \t")
	if len(words) == 0 || l.hashbangs >= maxHashbangs {
		if l.by == byRuntime || len(words) > 0 {
			k.problem(l, cannotExecute(l, name, entry, "has a #! line that leads to no program"))
		}
		return
	}
	k.accounts.checkReadPermission(l, name, entry)
	view := k.view.of(l)
	interpreterName := view.absolute(words[0])
	interpreter, found := view.stat(interpreterName)
	if !found {
		why := fmt.Sprintf("needs the interpreter %s, which %s", words[0], view.whyMissing(interpreterName))
		if strings.HasSuffix(words[0], "\r") {
			why = fmt.Sprintf("has Windows line endings, so its interpreter %q is not found", words[0])
		}
		// An argument may be read by another program: `python app.py` works whatever its first line says.
		if !l.guessed && !k.mayAppear(l, interpreterName) {
			k.fault(l, entry.Path,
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
	k.start(inner, words[0], interpreterName, interpreter)
	services(k).followOtherLanguage(inner, words, entry)
}
