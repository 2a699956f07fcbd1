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

// loader has the rules on whether a native file loads.
type loader struct {
	*trace
	linker *ldso.Linker
}

// maxLookups bounds the paths that are tried for the programs that an image may start.
const maxLookups = 200_000

func newLoader(t *trace) loader { return loader{t, ldso.New(t.view.fs, maxLookups)} }

// loading is the outcome for one file.
type loading struct {
	faults, warnings []Problem
	// unknown means that the outcome depends on what a script has installed, or is past a limit.
	unknown bool
	// likely means that it depends on a search path that is not known.
	likely bool
}

// check records whether a program that may start can load. Of several launches, the latest that says most counts.
func (o loader) check(l launch, name string, program scan.Entry) {
	s := o.starts[program.Path]
	switch {
	case !s.checked:
	case l.Named, l.guessed && s.direct, l.Certainty == shell.Possible && s.direct && len(s.faults) == 0:
		return
	}
	outcome := o.load(l, name, program)
	s.checked, s.direct, s.faults = !outcome.unknown, !l.isIndirect(), nil
	if outcome.likely {
		l = l.atMost(shell.Likely)
	}
	for _, p := range outcome.warnings {
		o.problem(l, p)
	}
	for _, p := range outcome.faults {
		o.fault(l, program.Path, p)
	}
}

// load checks a native program's segments, its dynamic loader and its libraries.
func (o loader) load(l launch, name string, program scan.Entry) (outcome loading) {
	outcome.warnings = checkPageSize(l.subject(name), program)
	wanted := program.Code.Interpreter
	if wanted == "" {
		return outcome
	}
	view := o.view.of(l)
	loaderName := view.absolute(wanted)
	file, found := view.stat(loaderName)
	inner := l.through(name)
	switch {
	case view.isMounted(loaderName),
		l.isLater() && (o.changes.packages || o.changes.wrote(loaderName, view.fs.RealPath(loaderName))):
		outcome.unknown = true
	case !found:
		outcome.faults = []Problem{{
			Code: finding.LoaderMissing, Path: name, Of: program.Code.Platform, Needs: wanted,
			Message: fmt.Sprintf("%s needs the dynamic loader %s, which %s",
				l.subject(name), wanted, view.whyMissing(loaderName)),
		}}
	case !isNative(file.Code):
		p := cannotExecute(inner, wanted, program, "is no program, so it cannot be a dynamic loader")
		outcome.faults = []Problem{p}
	default:
		accounts{o.trace}.checkExecutePermission(inner, path.Clean(wanted), file)
		if o.certainty(l) == shell.Certain {
			o.mustStart(inner, path.Clean(wanted), file)
			o.starts[file.Path].checked = true
		}
		if file.Code.Platform.Architecture != program.Code.Platform.Architecture {
			outcome.faults = o.foreignLoader(l, name, program, file)
			return outcome
		}
		libraries := o.loadLibraries(l, name, ldso.Process{Program: program, Loader: file, WorkingDir: view.workingDir})
		libraries.warnings = append(outcome.warnings, libraries.warnings...)
		return libraries
	}
	return outcome
}

// foreignLoader describes a loader for another platform, unless it is reported as a start-up file.
func (o loader) foreignLoader(l launch, name string, program, file scan.Entry) []Problem {
	if s := o.starts[file.Path]; s != nil && s.mustStart {
		return nil
	}
	wanted := program.Code.Interpreter
	return []Problem{{
		Code: finding.LoaderMissing, Path: name, Of: program.Code.Platform, Needs: wanted,
		Message: fmt.Sprintf("%s needs the dynamic loader %s, which is built for %s",
			l.subject(name), wanted, file.Code.Platform),
	}}
}

// searchesAnywhere reports whether a script may have told the loader of any folder.
func (o loader) searchesAnywhere(l launch) bool {
	for _, variable := range []string{"LD_LIBRARY_PATH", "LD_PRELOAD"} {
		if value, set := l.Env[variable]; set && !value.Known {
			return true
		}
	}
	return l.OpenEnv || l.isLater() && o.changes.ldconfig || l.isIndirect() && o.changes.loaderVariables
}

func (o loader) loadLibraries(l launch, name string, process ldso.Process) (outcome loading) {
	program := process.Program
	if program.Dynamic == nil || len(program.Dynamic.Needed) == 0 && !program.Dynamic.Incomplete {
		return outcome
	}
	process.LibraryPath, process.Preload = l.Env["LD_LIBRARY_PATH"].Text, l.Env["LD_PRELOAD"].Text
	if o.searchesAnywhere(l) {
		process.LibraryPath = strings.Join(knownFolders(l.Env["LD_LIBRARY_PATH"]), ":")
		process.Anywhere = o.view.index.named
		if o.changes.ldconfig {
			process.Anywhere = o.view.index.linkable
		}
	}
	outcome.likely = l.guessed || process.Anywhere != nil
	// A workload's other variables may set the search path too, which is no help if the image lacks the library.
	if process.Anywhere == nil && o.view.pod != nil && o.view.pod.MoreEnv {
		process.Anywhere = o.view.index.named
	}
	process.MayRead = func(file scan.Entry) bool {
		_, blocked := accounts{o.trace}.obstacle(l.user, file, readable, process.WorkingDir)
		return !blocked
	}
	process.MayChange = func(name string) bool { return o.changes.cover(name) }

	result := o.linker.Load(process)
	start := l.subject(name)
	if outcome.unknown = result.Unknown != ""; outcome.unknown {
		message := fmt.Sprintf("the libraries of %s were not checked: %s", name, result.Unknown)
		p := Problem{Code: finding.Unverified, Path: name, Of: program.Code.Platform, Message: message}
		outcome.warnings = []Problem{p}
	}
	for _, fault := range result.Faults {
		p := describeFault(start, fault)
		p.Of = program.Code.Platform
		if len(fault.Chain) == 1 {
			p.Path = name
		}
		outcome.faults = append(outcome.faults, p)
	}
	for _, library := range result.Libraries {
		outcome.warnings = append(outcome.warnings,
			checkPageSize(chainText(start, chainText(library.Chain...)), library.File)...)
	}
	return outcome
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

func checkPageSize(subject string, file scan.Entry) []Problem {
	if file.Dynamic == nil || file.Dynamic.MaxPageSize >= maxPageSizes[file.Code.Platform.Architecture] {
		return nil
	}
	return []Problem{{
		Code: finding.PageSize, Path: file.Path, Of: file.Code.Platform,
		Message: fmt.Sprintf("%s is aligned for pages of %d kB, and cannot be loaded by a kernel with larger ones",
			subject, file.Dynamic.MaxPageSize>>10),
	}}
}
