// Package diagnose judges images. It is pure: facts go in, and findings and a
// decision come out.
package diagnose

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/ldso"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose/shell"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// File is native code in an image, under the name by which it is reached.
type File struct {
	Path string
	*platforms.Executable
	// Layer is the position of the file's layer, among those that were read.
	Layer int
	// Chain is the way from the entrypoint to a start-up file.
	Chain string
}

// Evidence is an image's native code, by weight.
type Evidence struct {
	Startup, OnPath, Elsewhere []File
	// Excused files may be foreign for good reasons. They can confirm a platform, never refute it.
	Excused []File
	// Main is the program that the command comes down to, past wrappers and scripts, or "".
	Main string
	// Modules are all native modules, and Interpreters the languages that the image starts.
	Modules      []Module
	Interpreters []string
	Problems     []Problem
	// Partial means that some layers could not be seen.
	Partial bool
	// WindowsLayout means that the layers are laid out for Windows.
	WindowsLayout bool
	// Program is the recipe's program, if the image has it.
	Program *File
}

// Gather weighs the code in an image's merged file system. os is the one that
// the image claims, and program is the name of its recipe's program, or "".
func Gather(fs *scan.FileSystem, process image.Process, os, program string, partial bool) Evidence {
	v := newView(fs, process, os)
	g := newGatherer(v, partial)
	g.followStartup()
	for _, folder := range v.path {
		for _, name := range v.names(folder) {
			name = path.Join(folder, name)
			if entry, ok := v.stat(name); ok && (entry.Runnable || v.windows) {
				g.weigh(name, entry, &g.OnPath)
				if entry.Code != nil && entry.Code.Damage != "" {
					message := fmt.Sprintf("%s is on the PATH and cannot be loaded: %s", entry.Path, entry.Code.Damage)
					g.problem(always, Problem{Code: finding.Unverified, Path: entry.Path, Message: message})
				}
			}
		}
	}
	for entry := range fs.Executables() {
		if name, inside := strings.CutPrefix(entry.Path, v.root); inside {
			g.weigh(name, entry, &g.Elsewhere)
			if isNative(entry.Code) && !v.windows {
				g.noteModule(File{Path: name, Executable: entry.Code, Layer: entry.Layer})
			}
		}
	}
	if program != "" {
		g.findProgram(program)
	}
	return g.Evidence
}

// GatherStartup is the part of Gather that follows what a Linux image starts. It looks at no other file.
func GatherStartup(fs *scan.FileSystem, process image.Process) Evidence {
	g := newGatherer(newView(fs, process, "linux"), false)
	g.followStartup()
	return g.Evidence
}

type gatherer struct {
	Evidence
	view *view
	// seen has the real paths of the files that have been weighed.
	seen map[string]bool
	// guessed, loaded and running have the real paths of the arguments that were taken for programs,
	// the programs whose libraries were checked, and the scripts that are being followed.
	guessed, loaded, running map[string]bool
	// followed has the text of each inline script that was followed to its end.
	followed map[string]bool
	changes  changes
	linker   *ldso.Linker
	budget   shell.Budget
}

func newGatherer(v *view, partial bool) *gatherer {
	g := &gatherer{
		Evidence: Evidence{Partial: partial, WindowsLayout: v.windows},
		view:     v, changes: changes{view: v}, linker: ldso.New(v.fs),
		seen: map[string]bool{}, guessed: map[string]bool{}, loaded: map[string]bool{},
		running: map[string]bool{}, followed: map[string]bool{},
	}
	volumes := slices.Sorted(maps.Keys(v.process.Volumes))
	for _, volume := range volumes[:min(len(volumes), maxWritten)] {
		g.changes.volumes = append(g.changes.volumes, path.Join("/", volume), v.fs.RealPath(path.Join("/", volume)))
	}
	return g
}

func isNative(code *platforms.Executable) bool {
	return code != nil && code.Platform != platforms.Platform{} && !code.Object && code.Damage == ""
}

func (g *gatherer) weigh(name string, entry scan.Entry, weight *[]File) {
	code := entry.Code
	// Code for a machine that runs no containers is firmware, and a PE file in a Linux image is a launcher.
	if !isNative(code) || !code.Platform.Valid() || code.Format == platforms.PE && !g.view.windows {
		return
	}
	if g.seen[entry.Path] {
		return
	}
	g.seen[entry.Path] = true
	if isExcused(name, code.Platform) {
		weight = &g.Excused
	}
	*weight = append(*weight, File{Path: name, Executable: code, Layer: entry.Layer})
}

func (g *gatherer) findProgram(program string) {
	candidates := []string{program, "/" + program}
	if at := slices.IndexFunc(g.Startup, func(f File) bool { return path.Base(f.Path) == program }); at >= 0 {
		candidates = []string{g.Startup[at].Path}
	}
	for _, candidate := range candidates {
		if name, entry, ok := g.view.find(candidate); ok && isNative(entry.Code) {
			g.Program = &File{Path: name, Executable: entry.Code, Layer: entry.Layer}
			return
		}
	}
}

func word(alternatives string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[^a-z0-9])(` + alternatives + `)($|[^a-z0-9])`)
}

// platformWords has the ways in which paths name each architecture and os.
var platformWords = map[string]*regexp.Regexp{
	"amd64":    word(`(linux|musl)?(amd64|x86[_-]64|x64)|linux64`),
	"386":      word(`i?[3-6]86|x86|ia32|lib32|linux32`),
	"arm64":    word(`(linux|musl)?(arm64|aarch64)(v8)?|armv8a?`),
	"arm":      word(`arm(32)?(v[5-7][a-z]*|hf|el|eabi(hf)?)?|aarch32`),
	"ppc64le":  word(`(ppc|powerpc)(64)?(le|el)?`),
	"ppc64":    word(`(ppc|powerpc)(64)?`),
	"s390x":    word(`s390x?`),
	"riscv64":  word(`riscv(64)?(gc)?`),
	"loong64":  word(`loong(arch)?(64)?`),
	"mips":     word(`mips(32)?`),
	"mipsle":   word(`mips(32)?(le|el)?`),
	"mips64":   word(`mips(64)?`),
	"mips64le": word(`mips(64)?(le|el)?`),
	"darwin":   word(`darwin|mac|macos|macosx|osx`),
	"freebsd":  word(`freebsd`),
	"netbsd":   word(`netbsd`),
	"openbsd":  word(`openbsd`),
	"solaris":  word(`solaris|sunos|illumos`),
}

var (
	emulator = regexp.MustCompile(`/(qemu-[^/]+-static|buildkit-qemu-[^/]+)$`)
	// bystander matches folders of code that is not meant for this machine's processor.
	bystander = regexp.MustCompile(`/(tests?|test[-_]?data|testsuite|_*fixtures_*|__tests__|` +
		`firmware|prebuilds|runtimes|sysroots?)/`)
)

// isExcused reports whether a file's name or place explains its being foreign.
func isExcused(name string, built platforms.Platform) bool {
	name = strings.ToLower(name)
	patterns := []*regexp.Regexp{emulator, bystander, platformWords[built.Architecture], platformWords[built.OS]}
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p != nil && p.MatchString(name) })
}
