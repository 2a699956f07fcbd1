// Package diagnose judges images. It is pure: facts go in, and findings and a
// decision come out.
package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// File is native code in an image, under the name by which it is reached.
type File struct {
	Path string
	*platforms.Executable
}

// Evidence is an image's native code, by weight.
type Evidence struct {
	Startup, OnPath, Elsewhere []File
	// Excused files may be foreign for good reasons. They can confirm a label, never refute it.
	Excused []File
	// Main is the program that the command comes down to, past wrappers. It is "" for a script.
	Main     string
	Problems []Problem
	// Partial means that some layers could not be seen.
	Partial bool
	// WindowsLayout means that the layers are laid out for Windows.
	WindowsLayout bool
	// Program is the recipe's program, if the image has it.
	Program *File
}

// Gather weighs the code in an image's merged file system. label is the os that
// the image claims, and program is the name of its recipe's program, or "".
func Gather(fs *scan.FileSystem, process image.Process, os, program string, partial bool) Evidence {
	v := newView(fs, process, os)
	g := &gatherer{view: v, seen: map[string]bool{}, Evidence: Evidence{Partial: partial, WindowsLayout: v.windows}}
	g.followStartup()
	for _, folder := range v.path {
		for _, name := range v.names(folder) {
			name = path.Join(folder, name)
			if entry, ok := v.stat(name); ok && (entry.Runnable || v.windows) {
				g.weigh(name, entry, &g.OnPath)
				if entry.Code != nil && entry.Code.Damage != "" {
					g.problem(finding.Unverified, entry.Path, nil, "%s is on the PATH and cannot be loaded: %s", entry.Path, entry.Code.Damage)
				}
			}
		}
	}
	for entry := range fs.All() {
		if name, inside := strings.CutPrefix(entry.Path, v.root); inside {
			g.weigh(name, entry, &g.Elsewhere)
		}
	}
	if program != "" {
		g.findProgram(program)
	}
	return g.Evidence
}

type gatherer struct {
	Evidence
	view *view
	// seen has the real paths of the files that have been weighed.
	seen map[string]bool
}

func isNative(code *platforms.Executable) bool {
	return code != nil && code.Platform != platforms.Platform{} && !code.Object && code.Damage == ""
}

func (g *gatherer) weigh(name string, entry scan.Entry, weight *[]File) {
	code := entry.Code
	// Code for a machine that runs no containers is firmware, and a PE file in a Linux image is a launcher.
	if !isNative(code) || g.seen[entry.Path] || !code.Platform.Valid() || code.Format == platforms.PE && !g.view.windows {
		return
	}
	g.seen[entry.Path] = true
	if isExcused(name, code.Platform) {
		weight = &g.Excused
	}
	*weight = append(*weight, File{name, code})
}

func (g *gatherer) findProgram(program string) {
	candidates := []string{program, "/" + program}
	if at := slices.IndexFunc(g.Startup, func(f File) bool { return path.Base(f.Path) == program }); at >= 0 {
		candidates = []string{g.Startup[at].Path}
	}
	for _, candidate := range candidates {
		if name, entry, ok := g.view.find(candidate); ok && isNative(entry.Code) {
			g.Program = &File{name, entry.Code}
			return
		}
	}
}
