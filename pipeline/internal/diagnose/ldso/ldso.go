// Package ldso is a model of glibc's and musl's dynamic loaders. Given a program
// in an image's merged file system, it says which shared libraries the loader
// would load, and which it would fail on. It is pure, and runs nothing.
package ldso

import (
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// maxLookups bounds the paths that are tried for one image.
const maxLookups = 200_000

// Linker loads the programs of one image.
type Linker struct {
	files   *scan.FileSystem
	caches  map[string]cache
	lookups int
}

// New makes a linker for an image's files.
func New(files *scan.FileSystem) *Linker {
	return &Linker{files: files, caches: map[string]cache{}}
}

// Process is a program, and the circumstances in which it starts.
type Process struct {
	Program scan.Entry
	// Loader is the file that the program's PT_INTERP leads to.
	Loader scan.Entry
	// LibraryPath and Preload are LD_LIBRARY_PATH and LD_PRELOAD.
	LibraryPath, Preload string
	WorkingDir           string
	// MayRead reports whether the process's user can open a file.
	MayRead func(scan.Entry) bool
	// MayChange reports whether a path can hold something else at run time, as in a volume.
	MayChange func(path string) bool
}

// Library is a shared library that is loaded.
type Library struct {
	// Chain has the names by which each library asks for the next, down to this one.
	Chain []string
	File  scan.Entry
}

// Fault is why the loader gives up.
type Fault struct {
	Chain []string
	// NeededBy is the real path of the file that asks for the chain's last library.
	NeededBy string
	// Searched lists where the loader looked for a library that it did not find,
	// and Rejected says why the files of that name did not do.
	Searched, Rejected []string
	// Found is the library, if it is there and lacks Versions.
	Found    string
	Versions []string
}

// Result is what the loader does with a program.
type Result struct {
	Libraries []Library
	Faults    []Fault
	// Unknown says why the model cannot tell. There are then no faults.
	Unknown string
}

// Load follows a program's needs breadth first, as both loaders do.
func (l *Linker) Load(p Process) Result {
	if p.Loader.Dynamic == nil || p.Loader.Dynamic.Loader == nil {
		return Result{Unknown: fmt.Sprintf("its loader %s is neither glibc's nor musl's", p.Loader.Path)}
	}
	s := &session{Linker: l, Process: p, settings: p.Loader.Dynamic.Loader, byName: map[string]*object{}}
	program := &object{file: p.Program, openedAs: p.Program.Path}
	s.add(program)
	s.register(&object{file: p.Loader, openedAs: p.Program.Dynamic.Interpreter})
	s.preload(program)
	for i := 0; i < len(s.queue) && s.result.Unknown == ""; i++ {
		for _, name := range s.queue[i].file.Dynamic.Needed {
			s.need(s.queue[i], name)
		}
	}
	if !s.settings.Musl {
		s.checkVersions()
	}
	if s.result.Unknown != "" {
		s.result.Faults = nil
	}
	return s.result
}

func (s *session) checkVersions() {
	for _, o := range s.queue {
		for _, required := range o.file.Dynamic.Requires {
			library := s.byName[required.Library]
			// glibc only warns of a library that has no versions at all.
			if library == nil || len(library.file.Dynamic.Defines) == 0 || !s.spend(len(required.Versions)) {
				continue
			}
			lacking := filter.Without(required.Versions, func(version string) bool {
				return slices.Contains(library.file.Dynamic.Defines, version)
			})
			if len(lacking) > 0 {
				s.result.Faults = append(s.result.Faults, Fault{
					Chain: o.chainTo(required.Library), NeededBy: o.file.Path,
					Found: library.openedAs, Versions: lacking,
				})
			}
		}
	}
}
