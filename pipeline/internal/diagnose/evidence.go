// Package diagnose judges images. It is pure: facts go in, and findings and a
// decision come out.
package diagnose

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
)

// File is code in an image.
type File struct {
	// Path is the name by which it is reached, and RealPath where its links lead.
	Path, RealPath string
	*platforms.Executable
	// Layer is the position of the file's layer, among those that were read.
	Layer int
	// Chain is the way from the entrypoint to a file that may be started.
	Chain string
	// setting is the part of a container that starts it.
	setting pod.Setting
}

func fileOf(name string, entry scan.Entry) File {
	return File{Path: name, RealPath: entry.Path, Executable: entry.Code, Layer: entry.Layer}
}

// Evidence is an image's native code, by weight.
type Evidence struct {
	Startup, OnPath, Elsewhere []File
	// Excused files may be foreign for good reasons. They can confirm a platform, never refute it.
	Excused []File
	// Main is the program that the command comes down to, past wrappers and scripts, or "".
	Main string
	// Problems are those of what the start depends on.
	Problems []Problem
	Summary  Summary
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
	followed := followStartup(v, partial)
	s := newScales(followed)
	s.weighPath()
	summary := newSummariser(followed)
	for entry := range fs.Executables() {
		if name, inside := strings.CutPrefix(entry.Path, v.root); inside {
			s.weigh(name, entry, &s.Elsewhere)
			summary.add(entry)
		}
	}
	s.Problems = followed.problems
	s.Summary = summary.finish()
	if program != "" {
		s.findProgram(program)
	}
	return s.Evidence
}

// GatherStartup is the part of Gather that follows what a Linux image starts. It looks at no other file.
func GatherStartup(fs *scan.FileSystem, process image.Process) Evidence {
	return startupEvidence(followStartup(newView(fs, process, "linux"), false))
}

func startupEvidence(followed *follower) Evidence {
	evidence := newScales(followed).Evidence
	evidence.Problems = followed.problems
	evidence.Summary = newSummariser(followed).finish()
	return evidence
}

// scales gives each native file its weight, once.
type scales struct {
	Evidence
	trace *trace
	// weighed has the real paths of the files that have been.
	weighed map[string]bool
}

func newScales(followed *follower) *scales {
	s := &scales{trace: followed.trace, weighed: map[string]bool{}}
	s.Evidence = Evidence{
		Startup: followed.startup, Main: followed.main, Partial: followed.partial, WindowsLayout: followed.view.windows,
	}
	for _, f := range s.Startup {
		s.weighed[f.RealPath] = true
	}
	return s
}

func (s *scales) weighPath() {
	v := s.trace.view
	for _, folder := range v.path {
		for _, name := range v.names(folder) {
			name = path.Join(folder, name)
			entry, found := v.stat(name)
			if !found || !entry.Runnable && !v.windows {
				continue
			}
			s.weigh(name, entry, &s.OnPath)
			if entry.Code != nil && entry.Code.Damage != "" {
				message := fmt.Sprintf("%s is on the PATH and cannot be loaded: %s", entry.Path, entry.Code.Damage)
				s.trace.problem(always, Problem{Code: finding.Unverified, Path: entry.Path, Message: message})
			}
		}
	}
}

func isNative(code *platforms.Executable) bool {
	return code != nil && code.Platform != platforms.Platform{} && !code.Object && code.Damage == ""
}

// isForContainers leaves out firmware, which is code for a machine that runs no containers, and the PE files of a
// Linux image, which are launchers.
func (v *view) isForContainers(code *platforms.Executable) bool {
	return isNative(code) && code.Platform.Valid() && (code.Format != platforms.PE || v.windows)
}

func (s *scales) weigh(name string, entry scan.Entry, weight *[]File) {
	if !s.trace.view.isForContainers(entry.Code) || s.weighed[entry.Path] {
		return
	}
	s.weighed[entry.Path] = true
	if isExcused(name, entry.Code.Platform) {
		weight = &s.Excused
	}
	*weight = append(*weight, fileOf(name, entry))
}

func (s *scales) findProgram(program string) {
	candidates := []string{program, "/" + program}
	if at := slices.IndexFunc(s.Startup, func(f File) bool { return path.Base(f.Path) == program }); at >= 0 {
		candidates = []string{s.Startup[at].Path}
	}
	for _, candidate := range candidates {
		if name, entry, ok := s.trace.view.find(candidate); ok && isNative(entry.Code) {
			s.Program = new(fileOf(name, entry))
			return
		}
	}
}
