package ldso

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
)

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
	if s.lookups > maxLookups {
		s.giveUp("the search for libraries is over the limit of %d lookups", maxLookups)
	}
	return s.lookups <= maxLookups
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
