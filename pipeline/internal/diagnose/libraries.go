package diagnose

import (
	"fmt"
	"path"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/ldso"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// checkLoading checks a native program's segments, its dynamic loader and its libraries.
func (g *gatherer) checkLoading(l launch, name string, program scan.Entry) {
	g.checkPageSize(l, l.subject(name), program)
	wanted := program.Code.Interpreter
	if wanted == "" {
		return
	}
	view, _ := g.view.of(l)
	loaderName := view.absolute(wanted)
	loader, found := view.stat(loaderName)
	switch {
	case l.by != byRuntime && (g.changes.installed || g.changes.wrote(loaderName, view.fs.RealPath(loaderName))):
	case !found:
		g.problem(l, Problem{
			Code: finding.LoaderMissing, Path: name, Of: program.Code.Platform, Needs: wanted,
			Message: fmt.Sprintf("%s needs the dynamic loader %s, which %s",
				l.subject(name), wanted, view.whyMissing(loaderName)),
		})
	case !isNative(loader.Code):
		g.cannotExecute(l.through(name), wanted, program.Code, "is no program, so it cannot be a dynamic loader")
	default:
		g.checkExecutePermission(l.through(name), path.Clean(wanted), loader)
		if g.certainty(l) == shell.Certain {
			g.addStartup(l.through(name), path.Clean(wanted), loader)
		}
		if loader.Code.Platform.Architecture == program.Code.Platform.Architecture {
			g.checkLibraries(l, name, ldso.Process{Program: program, Loader: loader, WorkingDir: view.workingDir})
		}
	}
}

func (g *gatherer) checkLibraries(l launch, name string, process ldso.Process) {
	program := process.Program
	if program.Dynamic == nil || len(program.Dynamic.Needed) == 0 && !program.Dynamic.Incomplete {
		return
	}
	for _, variable := range []string{"LD_LIBRARY_PATH", "LD_PRELOAD"} {
		if value, set := l.Env[variable]; set && !value.Known {
			return
		}
	}
	process.LibraryPath, process.Preload = l.Env["LD_LIBRARY_PATH"].Text, l.Env["LD_PRELOAD"].Text
	if l.guessed {
		if g.loaded[program.Path] || g.changes.searchPath {
			return
		}
		l.Certainty = min(l.Certainty, shell.Likely)
	}
	g.loaded[program.Path] = true
	process.MayRead = func(file scan.Entry) bool {
		_, blocked := g.obstacle(l.user, file, readable, process.WorkingDir)
		return !blocked
	}
	process.MayChange = func(name string) bool { return g.changes.cover(name) }

	result := g.linker.Load(process)
	start := l.subject(name)
	if result.Unknown != "" {
		message := fmt.Sprintf("the libraries of %s were not checked: %s", name, result.Unknown)
		g.problem(l, Problem{Code: finding.Unverified, Path: name, Of: program.Code.Platform, Message: message})
	}
	for _, fault := range result.Faults {
		p := describeFault(start, fault)
		p.Of = program.Code.Platform
		if len(fault.Chain) == 1 {
			p.Path = name
		}
		g.problem(l, p)
	}
	for _, library := range result.Libraries {
		g.checkPageSize(l, chainText(start, chainText(library.Chain...)), library.File)
	}
}

func describeFault(start string, fault ldso.Fault) Problem {
	p := Problem{Code: finding.LibraryMissing, Path: fault.NeededBy, Needs: fault.Chain[len(fault.Chain)-1]}
	p.Message = chainText(start, chainText(fault.Chain...))
	if fault.Found != "" {
		p.Code = finding.LibraryTooOld
		p.Message += fmt.Sprintf(": %s lacks the symbol version %s", fault.Found, strings.Join(fault.Versions, ", "))
		return p
	}
	p.Message += ": not found"
	if len(fault.Searched) > 0 {
		p.Message += "; searched " + listed(fault.Searched)
	}
	if len(fault.Rejected) > 0 {
		p.Message += "; " + listed(fault.Rejected)
	}
	return p
}

// listed joins the first few items and counts the rest, so that an image cannot make a message long.
func listed(items []string) string {
	const maxItems = 16
	if len(items) > maxItems {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxItems], ", "), len(items)-maxItems)
	}
	return strings.Join(items, ", ")
}

// maxPageSizes has the largest page size of common kernels, where that is more than 4 kB.
var maxPageSizes = map[string]uint32{"arm64": 64 << 10, "ppc64le": 64 << 10}

func (g *gatherer) checkPageSize(l launch, subject string, file scan.Entry) {
	if file.Dynamic == nil || file.Dynamic.MaxPageSize >= maxPageSizes[file.Code.Platform.Architecture] {
		return
	}
	g.problem(l, Problem{
		Code: finding.PageSize, Path: file.Path, Of: file.Code.Platform,
		Message: fmt.Sprintf("%s is aligned for pages of %d kB, and cannot be loaded by a kernel with larger ones",
			subject, file.Dynamic.MaxPageSize>>10),
	})
}
