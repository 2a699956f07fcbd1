// Package ldso is a model of glibc's and musl's dynamic loaders. Given a program
// in an image's merged file system, it says which shared libraries the loader
// would load, and which it would fail on. It is pure, and runs nothing.
package ldso

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
)

// Linker loads the programs of one image.
type Linker struct {
	files  *scan.FileSystem
	caches map[string]cache
	// lookups counts the paths that have been tried.
	lookups, maxLookups int
}

// New makes a linker for an image's files, which gives up once it has tried so many paths.
func New(files *scan.FileSystem, maxLookups int) *Linker {
	return &Linker{files: files, caches: map[string]cache{}, maxLookups: maxLookups}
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
	// Anywhere is set if the search path is not known. It lists the image's libraries of a name, any of which will do.
	Anywhere func(name string) []string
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
			hasChoice := s.Anywhere != nil && len(s.Anywhere(required.Library)) > 1
			if len(lacking) > 0 && !hasChoice {
				s.result.Faults = append(s.result.Faults, Fault{
					Chain: o.chainTo(required.Library), NeededBy: o.file.Path,
					Found: library.openedAs, Versions: lacking,
				})
			}
		}
	}
}

// maxLibraries bounds the libraries of one program.
const maxLibraries = 1000

// session is the loading of one program.
type session struct {
	*Linker
	Process
	settings *dynamic.Loader

	queue []*object
	// byName has each loaded file under its real path, its soname and the names
	// that led to it. A name that has been given up holds nil.
	byName map[string]*object
	result Result
}

// object is a loaded file.
type object struct {
	file scan.Entry
	// openedAs is the path that the loader used. Its folder is the file's $ORIGIN.
	openedAs string
	neededBy *object
	chain    []string
}

func (o *object) chainTo(name string) []string { return append(slices.Clip(o.chain), name) }

var (
	// muslBuiltIn matches the libraries that musl's loader provides itself.
	muslBuiltIn = regexp.MustCompile(`^lib(c|pthread|rt|m|dl|util|xnet)\.`)
	// driver matches the libraries that GPU and accelerator runtimes mount from the node.
	driver = regexp.MustCompile(`^lib(cuda|cudadebugger|nvidia-[\w-]+|nvcuvid|nvoptix|nv(rm|dla|buf)\w*|\w+_nvidia|` +
		`dxcore|ascend_hal|drvdsmi_host|dcmi|hlml)\.so`)
)

func (s *session) giveUp(format string, args ...any) {
	if s.result.Unknown == "" {
		s.result.Unknown = fmt.Sprintf(format, args...)
	}
}

// spend reports whether the image's budget allows more work.
func (s *session) spend(lookups int) bool {
	s.lookups += lookups
	if s.lookups > s.maxLookups {
		s.giveUp("the search for libraries is over the limit of %d lookups", s.maxLookups)
	}
	return s.lookups <= s.maxLookups
}

func (s *session) register(o *object) {
	s.byName[o.file.Path] = o
	if soname := o.file.Dynamic.Soname; soname != "" && s.byName[soname] == nil && !s.settings.Musl {
		s.byName[soname] = o
	}
}

func (s *session) add(o *object) {
	s.register(o)
	s.queue = append(s.queue, o)
	if o.file.Dynamic.Incomplete {
		s.giveUp("the dynamic section of %s is malformed, or past the limits of what is kept", o.file.Path)
	}
	if len(s.queue) > maxLibraries {
		s.giveUp("it is over the limit of %d libraries", maxLibraries)
	}
}

// preload loads what LD_PRELOAD and ld.so.preload name. Loaders go on without those that they do not find.
func (s *session) preload(program *object) {
	names := s.Preload
	if list, found := s.files.Stat("/etc/ld.so.preload"); found && !s.settings.Musl {
		names += " " + list.Text
	}
	for _, name := range text.SplitAny(names, ": \t\n") {
		if search := s.search(program, name); search.found != nil {
			s.load(search.found, name)
		}
	}
}

func (s *session) need(by *object, name string) {
	if _, settled := s.byName[name]; settled || s.settings.Musl && muslBuiltIn.MatchString(name) {
		return
	}
	search := s.search(by, name)
	if search.found != nil {
		s.load(search.found, name)
		return
	}
	s.byName[name] = nil
	if !search.open && !driver.MatchString(name) {
		s.result.Faults = append(s.result.Faults, Fault{
			Chain: by.chainTo(name), NeededBy: by.file.Path, Searched: search.searched, Rejected: search.rejected,
		})
	}
}

func (s *session) load(o *object, name string) {
	if same := s.byName[o.file.Path]; same != nil {
		s.byName[name] = same
		return
	}
	s.byName[name] = o
	s.add(o)
	s.result.Libraries = append(s.result.Libraries, Library{o.chain, o.file})
}
