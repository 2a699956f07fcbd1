// Package dynamic reads what a dynamic loader would read of an ELF file: the
// libraries and symbol versions that it needs and offers, and where it looks for
// them. It sees each file once, front to back, as a layer goes by.
package dynamic

// The limits on what is kept of one file. Past them its Info is Incomplete.
const (
	// windowBytes is the length of each stretch of a file that is held until the file ends.
	windowBytes = 8 << 20
	// minWindowBytes is held of a file's start even if its code begins earlier.
	minWindowBytes = 256 << 10
	// maxHeldBytes is the length of all those stretches together.
	maxHeldBytes = 2 * windowBytes
	// maxTableBytes bounds the dynamic section and each table of symbol versions.
	maxTableBytes = 64 << 10
	// maxNameBytes bounds the names of libraries, folders and versions together.
	maxNameBytes = 64 << 10
)

// Info is the dynamic linking information of a program or shared library.
type Info struct {
	Interpreter string
	Soname      string
	// Needed lists the DT_NEEDED libraries, in order.
	Needed []string
	// RPath and RunPath are colon-separated lists of folders. A loader ignores
	// DT_RPATH beside DT_RUNPATH, so at most one of them is set.
	RPath, RunPath string
	// NoDefaultFolders is DF_1_NODEFLIB.
	NoDefaultFolders bool
	// Requires lists the symbol versions that it cannot load without.
	Requires []Requirement
	// Defines lists the symbol versions that it offers.
	Defines []string
	// MaxPageSize is the largest page, up to 64 kB, with which its segments can be mapped.
	MaxPageSize uint32
	// Loader is set if the file is itself glibc's or musl's dynamic loader.
	Loader *Loader
	// Incomplete means that a table was malformed or past a limit, so the names above are unknown.
	Incomplete bool
}

// Requirement is the symbol versions that a file needs from one library.
type Requirement struct {
	Library  string
	Versions []string
}

// Size estimates the bytes of memory that the names take.
func (i *Info) Size() int {
	const header = 16
	size := len(i.Interpreter) + len(i.Soname) + len(i.RPath) + len(i.RunPath)
	add := func(names ...string) {
		for _, name := range names {
			size += header + len(name)
		}
	}
	add(i.Needed...)
	add(i.Defines...)
	for _, requirement := range i.Requires {
		add(requirement.Library)
		add(requirement.Versions...)
	}
	if i.Loader != nil {
		add(i.Loader.Folders...)
	}
	return size
}
