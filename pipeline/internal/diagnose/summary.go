package diagnose

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/diagnose/ldso"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// Summary is the little that is kept of a Linux image's files, to hold the platforms of a tag to one another.
type Summary struct {
	// Files has all that may be started, with what takes over the container first, and then the other native files.
	Files []Loadable
	// Commands says what each name of a command leads to, under its spelling for all platforms.
	Commands map[string]Command
	Modules  []Module
	// Languages has those of which the image starts an interpreter, with how surely it does.
	Languages map[string]shell.Certainty
	// Libc has the C libraries whose loaders the image has.
	Libc libc
	// Emulates means that it may start an emulator.
	Emulates bool
	// HandsOver means that a program other than a shell or a wrapper may take over the container.
	HandsOver bool
}

// Loadable is a native file, or a script that may be started.
type Loadable struct {
	File
	// Loads and Faults are both empty if it cannot be told. Neither says whether the file is for the right platform.
	Loads  bool
	Faults []Problem
	// MayStart files have the place where the trace became Unsure. Exec means that they may take over the container.
	MayStart, Exec bool
	Unsure         string
	// ByPlatform means that a script starts it only after it has asked for the processor.
	ByPlatform bool
	// Excused means that a script may repair the faults before it starts the file.
	Excused bool
}

// Command is what a command's name leads to: a Name whose real path is File, or else a Lack.
type Command struct {
	Name, File string
	Lack       *Problem
	Need       need
	// Exec means that it was to replace a script.
	Exec bool
}

// need says how much a command matters.
type need int

const (
	// forOnePlatform commands are chosen by the processor.
	forOnePlatform need = iota
	// optional commands are tested for, or may be only the value of an option.
	optional
	mayRun
	// needed commands are those that the start depends on.
	needed
)

// maxSummaryLookups bounds the paths that are tried for all of an image's native files.
const maxSummaryLookups = 2_000_000

// summariser checks whether each native file would load, if the config started it.
type summariser struct {
	*follower
	// alone has the image as it is, whatever its scripts change.
	alone   loader
	summary Summary
	// others has the real paths of the files that need a check, and loaders those that can load a library.
	others  []string
	loaders []scan.Entry
}

func newSummariser(followed *follower) *summariser {
	v := followed.view
	untouched := &trace{view: v, changes: changes{view: v, volumes: followed.changes.volumes}}
	return &summariser{
		follower: followed, alone: loader{untouched, ldso.New(v.fs, maxSummaryLookups)},
		summary: Summary{
			Commands: followed.commands, Languages: followed.runtimes.languages, HandsOver: followed.handedOver,
		},
	}
}

func (s *summariser) add(entry scan.Entry) {
	if s.view.windows || !isNative(entry.Code) {
		return
	}
	if module, isModule := s.runtimes.module(entry); isModule && !within(s.changes.volumes, entry.Path) {
		s.summary.Modules = append(s.summary.Modules, module)
	}
	s.summary.Libc |= libcOfLoader(entry)
	if entry.Dynamic != nil && entry.Dynamic.Loader != nil {
		s.loaders = append(s.loaders, entry)
	}
	if s.view.isForContainers(entry.Code) && s.starts[entry.Path] == nil && !within(s.changes.volumes, entry.Path) {
		s.others = append(s.others, entry.Path)
	}
}

func (s *summariser) finish() Summary {
	if s.view.windows {
		return Summary{}
	}
	starts := slices.SortedFunc(maps.Values(s.starts), func(a, b *start) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), strings.Compare(a.RealPath, b.RealPath))
	})
	for _, started := range starts {
		s.summary.Files = append(s.summary.Files, s.describeStart(started))
		s.summary.Emulates = s.summary.Emulates || emulatorName.MatchString(path.Base(started.Path))
	}
	for _, name := range s.others {
		s.summary.Files = append(s.summary.Files, s.describe(name))
	}
	return s.summary
}

func (s *start) rank() int {
	switch {
	case s.exec && s.direct:
		return 0
	case s.exec, s.direct:
		return 1
	}
	return 2
}

func (s *summariser) describeStart(started *start) Loadable {
	file := Loadable{
		File: started.File, MayStart: true, Exec: started.exec, Unsure: started.unsure,
		ByPlatform: !started.onAnyPlatform, Faults: started.faults, Loads: len(started.faults) == 0,
	}
	if started.checked || !isNative(started.Executable) {
		return file
	}
	// A script may have installed what it needs. That is no excuse beside a sibling that has it.
	asItIs := s.describe(started.RealPath)
	file.Loads, file.Faults, file.Excused = asItIs.Loads, asItIs.Faults, !started.isLibrary || s.changes.packages
	return file
}

// describe checks a file that nothing was seen to start.
func (s *summariser) describe(name string) Loadable {
	entry, _ := s.view.stat(name)
	l := launch{Command: shell.Command{Env: s.view.environment(), Dir: wordOf(s.view.workingDir)}}
	outcome := loading{unknown: entry.Code.Format != platforms.ELF}
	if entry.Code.Interpreter != "" {
		outcome = s.alone.load(l, name, entry)
	} else if entry.Dynamic != nil && len(entry.Dynamic.Needed) > 0 {
		outcome = s.loadLibrary(l, entry)
	}
	return Loadable{
		File: fileOf(name, entry), Loads: !outcome.unknown && len(outcome.faults) == 0,
		Faults: outcome.faults[:min(len(outcome.faults), 1)],
	}
}

// loadLibrary looks anywhere for what a library needs, since the program that opens it may have loaded that already.
func (s *summariser) loadLibrary(l launch, library scan.Entry) loading {
	at := slices.IndexFunc(s.loaders, func(loader scan.Entry) bool {
		isSameMachine := loader.Code.Platform.Architecture == library.Code.Platform.Architecture
		return isSameMachine && libcOfLoader(loader).loads(libcNeededBy(library))
	})
	if at < 0 {
		return loading{unknown: true}
	}
	l.OpenEnv = true
	process := ldso.Process{Program: library, Loader: s.loaders[at], WorkingDir: s.view.workingDir}
	return s.alone.loadLibraries(l, library.Path, process)
}
