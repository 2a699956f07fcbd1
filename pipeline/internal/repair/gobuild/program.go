// Package gobuild builds a Go program again, for another platform, from the build
// info that the Go linker left in it, and proves that it built the same program.
//
// Build info comes from a stranger's image. Every piece of it is checked against a
// list of what is harmless before it is used, and none of it reaches a shell.
package gobuild

import (
	"cmp"
	"debug/buildinfo"
	"debug/elf"
	"debug/gosym"
	"maps"
	"os"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// looseFiles is the package path of a program that was built as `go build cmd/main.go`.
const looseFiles = "command-line-arguments"

// maxTableBytes is several times the function table of the largest Go programs.
const maxTableBytes = 512 << 20

// Binary is what a Go executable says about itself.
type Binary struct {
	debug.BuildInfo
	Digest digest.Digest

	// The rest is known only of ELF files.

	noSymbols, noDWARF, noBuildID bool
	// files are the source files of the whole program, as the compiler named them.
	files []string
	// mainFile holds the function main, and mainFunctions are all those of its package.
	mainFile      string
	mainFunctions []string
}

// Read reads a Go program, and refuses any other file.
func Read(name string) (p *Binary, err error) {
	// The debug packages trust their input.
	defer fault.Recover(&err, "reading a Go program")
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p = &Binary{}
	if p.Digest, err = digest.FromReader(file); err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(file)
	if err != nil {
		return nil, fault.Refuse("it has no Go build info (%v): take the file from an image, a url or a file", err)
	}
	p.BuildInfo = *info
	if executable, err := elf.NewFile(file); err == nil {
		p.noSymbols = executable.Section(".symtab") == nil
		p.noDWARF = executable.Section(".debug_info") == nil && executable.Section(".zdebug_info") == nil
		p.noBuildID = executable.Section(".note.go.buildid") == nil
		p.readFunctions(executable)
	}
	return p, nil
}

// readFunctions reads the table behind Go's stack traces, which stripping leaves in place.
func (p *Binary) readFunctions(executable *elf.File) {
	section := cmp.Or(executable.Section(".gopclntab"), executable.Section(".data.rel.ro.gopclntab"))
	if section == nil || section.Size > maxTableBytes {
		return
	}
	data, err := section.Data()
	if err != nil {
		return
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, 0))
	if err != nil {
		return
	}
	p.files = slices.Sorted(maps.Keys(table.Files))
	for _, function := range table.Funcs {
		if strings.HasPrefix(function.Name, "main.") {
			p.mainFunctions = append(p.mainFunctions, function.Name)
		}
		if function.Name == "main.main" {
			p.mainFile, _, _ = table.PCToLine(function.Entry)
		}
	}
	slices.Sort(p.mainFunctions)
}

func (p *Binary) setting(key string) string {
	for _, s := range p.Settings {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// usesCgo is false for a program that could have used cgo and did not.
func (p *Binary) usesCgo() bool {
	isCgo := func(file string) bool { return strings.HasSuffix(path.Dir(file), "runtime/cgo") }
	return p.setting("CGO_ENABLED") != "0" && (len(p.files) == 0 || slices.ContainsFunc(p.files, isCgo))
}

// Module is the path of the program's own module, or "".
func (p *Binary) Module() string {
	if p.Main.Path != "" {
		return p.Main.Path
	}
	// A program of loose files lists its own module among its dependencies, if it imports from it.
	for _, dep := range p.Deps {
		if dep.Version == "(devel)" && dep.Replace == nil {
			return dep.Path
		}
	}
	return ""
}

// hasSums reports whether the dependencies are recorded with their checksums.
func (p *Binary) hasSums() bool {
	return slices.ContainsFunc(p.Deps, func(dep *debug.Module) bool { return dep.Sum != "" })
}

// moduleCache is where the dependencies lay when the program was built, or "".
func (p *Binary) moduleCache() string {
	for _, file := range p.files {
		if before, _, found := strings.Cut(file, "/pkg/mod/"); found {
			return before + "/pkg/mod"
		}
	}
	return ""
}
