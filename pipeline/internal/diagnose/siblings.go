package diagnose

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// Sibling is one Linux platform of a tag. They come from one Dockerfile, so what is right
// on one and wrong on another is the build's mistake.
type Sibling struct {
	Platform platforms.Platform
	Summary
}

func (s Sibling) has(name string) string {
	return fmt.Sprintf("its sibling %s has %s", s.Platform, name)
}

// paired is a platform whose files can be looked up by their paths, with each architecture's spellings taken as one.
type paired struct {
	Sibling
	// names has that path for each of the files.
	names map[string]string
	// loading has, under each such path, the position of a file that loads, or else -1.
	loading map[string]int
}

func pair(s Sibling, spell speller) *paired {
	p := &paired{Sibling: s, names: map[string]string{}, loading: map[string]int{}}
	for i, f := range s.Files {
		name := spell.withoutPlatform(f.RealPath)
		p.names[f.RealPath] = name
		if at, known := p.loading[name]; known && at >= 0 {
			continue
		}
		p.loading[name] = -1
		if s.loads(f) {
			p.loading[name] = i
		}
	}
	return p
}

// loadingAs finds a file that loads under a path that pair has made.
func (p *paired) loadingAs(name string) (Loadable, bool) {
	if at, found := p.loading[name]; found && at >= 0 {
		return p.Files[at], true
	}
	return Loadable{}, false
}

// hasChoice reports whether a file is one of several builds, of which another loads. If it may be started, the other
// must be among those that a script chooses from.
func (p *paired) hasChoice(f Loadable) bool {
	other, anotherLoads := p.loadingAs(p.names[f.RealPath])
	if !f.MayStart {
		return anotherLoads
	}
	isChosenToo := func(g Loadable) bool { return g.MayStart && g.ByPlatform && g.Exec == f.Exec && p.loads(g) }
	return anotherLoads && other.MayStart && namesPlatform(f.Path, f.Platform) ||
		f.ByPlatform && p.isForeign(f) && slices.ContainsFunc(p.Files, isChosenToo)
}

// isSiblingOf reports whether two platforms have the same C library, and at least half of the smaller one's files
// pair up. A program that the start depends on, and that only one has, is the mistake that is looked for.
func (p *paired) isSiblingOf(other *paired) bool {
	shared := 0
	for name := range p.loading {
		if _, found := other.loading[name]; found {
			shared++
		}
	}
	for name, command := range p.Commands {
		if command.Need == needed && other.Commands[name].File != "" {
			shared++
		}
	}
	return !p.Platform.Is(other.Platform) && p.Libc.loads(other.Libc) &&
		2*shared >= min(len(p.loading), len(other.loading))
}

// differences finds what loads on a sibling and not here. What may be started is an error, and the rest a warning.
func differences(own *paired, siblings []*paired) (problems []Problem) {
	for _, f := range own.Files {
		if own.loads(f) || own.hasChoice(f) || !f.MayStart && isBystander(f.Path) {
			continue
		}
		for _, sibling := range siblings {
			right, loads := sibling.loadingAs(own.names[f.RealPath])
			if !loads {
				continue
			}
			// An emulator may run it, or a script may keep it for the sibling's processor.
			mayBeMeant := own.isForeign(f) && (own.Emulates || f.ByPlatform && !f.Exec)
			for _, p := range own.faultsOf(f, f.MayStart && !mayBeMeant) {
				p.OnSibling = sibling.whatIsRight(right, p)
				problems = append(problems, p)
			}
			break
		}
	}
	return append(problems, absences(own, siblings)...)
}

// whatIsRight says why a file loads, where its counterpart has a problem.
func (p *paired) whatIsRight(f Loadable, problem Problem) string {
	right := fmt.Sprintf("on its sibling %s, %s loads", p.Platform, f.Path)
	at := slices.IndexFunc(p.Files, func(library Loadable) bool {
		isNeeded := problem.Needs != "" && strings.HasPrefix(path.Base(library.RealPath), problem.Needs)
		return isNeeded && !p.isForeign(library)
	})
	if at >= 0 {
		return right + " with " + p.Files[at].RealPath
	}
	return right
}

// absences finds the commands that lead to a program on a sibling, and to none here. A script may be written to do
// without one, unless nothing else can take over the container.
func absences(own *paired, siblings []*paired) (problems []Problem) {
	for _, name := range slices.Sorted(maps.Keys(own.Commands)) {
		command := own.Commands[name]
		if command.Lack == nil {
			continue
		}
		for _, sibling := range siblings {
			file := sibling.Commands[name].File
			right, loads := sibling.loadingAs(sibling.names[file])
			if file == "" || !loads || command.Lack.Code == finding.NotExecutable && !isNative(right.Executable) {
				continue
			}
			canDoWithout := command.Need != needed && (own.HandsOver || !command.Exec)
			if canDoWithout && (command.Need == forOnePlatform || namesPlatform(command.Lack.Path, sibling.Platform)) {
				continue
			}
			p := *command.Lack
			p.Uncertain = canDoWithout && command.Need == optional
			p.pathOnSibling = sibling.Commands[name].Name
			p.Fatal, p.OnSibling = !p.Uncertain, sibling.has(p.pathOnSibling)
			problems = append(problems, p)
			break
		}
	}
	return problems
}

// versionSkews finds the Go programs that may be started, and are another release than on most siblings.
// Between as many on each side, amd64 is taken to be right, since publishers test it most.
func versionSkews(own *paired, siblings []*paired) (problems []Problem) {
	for _, f := range filter.Where(own.Files, func(f Loadable) bool { return f.MayStart && own.loads(f) }) {
		lead := own.weight()
		var first Problem
		for _, sibling := range slices.Backward(siblings) {
			other, found := sibling.loadingAs(own.names[f.RealPath])
			if !found {
				continue
			}
			ours, theirs := differingReleases(f.Executable, other.Executable)
			if ours == theirs {
				lead += sibling.weight()
				continue
			}
			lead -= sibling.weight()
			first = Problem{
				Code: finding.VersionSkew, Path: f.Path, Message: fmt.Sprintf("%s is built from %s", f.subject(), ours),
				OnSibling: sibling.has(theirs),
			}
		}
		if lead <= 0 {
			problems = append(problems, first)
		}
	}
	return problems
}

func (s Sibling) weight() int {
	if s.Platform.Architecture == "amd64" {
		return 3
	}
	return 2
}

// differingReleases names two Go programs' releases, if their build info shows that they differ.
func differingReleases(a, b *platforms.Executable) (ours, theirs string) {
	isRelease := func(version string) bool { return strings.HasPrefix(version, "v") }
	for _, module := range slices.Sorted(maps.Keys(a.Modules)) {
		// A build in a changed work tree has a suffix.
		ours, _, _ = strings.Cut(a.Modules[module], "+")
		theirs, _, _ = strings.Cut(b.Modules[module], "+")
		if isRelease(ours) && isRelease(theirs) && ours != theirs {
			return module + " " + ours, module + " " + theirs
		}
	}
	if a.Go == nil || b.Go == nil || a.Go.Commit == "" || b.Go.Commit == "" {
		return "", ""
	}
	return "commit " + a.Go.Commit, "commit " + b.Go.Commit
}
