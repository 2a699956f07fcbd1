package diagnose

import (
	"fmt"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// mayFail has a warning for each file that may be started and cannot load.
func mayFail(own *paired) (problems []Problem) {
	for _, f := range own.Files {
		if !f.MayStart || f.Excused && !own.isForeign(f) || own.hasChoice(f) {
			continue
		}
		if own.isForeign(f) && (own.Emulates || isBystander(f.Path)) {
			continue
		}
		for _, p := range own.faultsOf(f, false) {
			p.Unsure = f.Unsure
			problems = append(problems, p)
		}
	}
	return problems
}

func (s Sibling) isForeign(f Loadable) bool {
	return isNative(f.Executable) && !s.Platform.Runs(f.Platform)
}

func (s Sibling) loads(f Loadable) bool { return f.Loads && !s.isForeign(f) }

// faultsOf says why a file does not load, as errors or as warnings. A foreign file's missing loader is the same
// fault again.
func (s Sibling) faultsOf(f Loadable, asErrors bool) []Problem {
	faults := f.Faults
	switch {
	case !s.isForeign(f):
	case !asErrors:
		faults = []Problem{foreignProblem(finding.ForeignFile, f.File, s.Platform)}
	case f.Exec && isMeant(s.Platform, f.Platform):
		faults = []Problem{foreignProblem(finding.WrongBinary, f.File, s.Platform)}
	default:
		faults = []Problem{foreignProblem(finding.MixedBinaries, f.File, s.Platform)}
	}
	return filter.Map(faults, func(p Problem) Problem {
		p.Uncertain = !asErrors
		return p
	})
}

func foreignProblem(code finding.Code, f File, platform platforms.Platform) Problem {
	message := fmt.Sprintf("%s is built for %s, in an image for %s", f.subject(), f.Platform, platform)
	return Problem{
		Code: code, Path: f.Path, Message: message, Uncertain: code == finding.ForeignFile,
		foreignFile: f.RealPath, setting: f.setting,
	}
}

// isMeant reports whether a stated platform is to be believed over a program's. Builders write amd64 by default.
func isMeant(stated, program platforms.Platform) bool {
	return stated.Architecture != "amd64" || program.OS != stated.OS
}
