package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// subject names a file at the start of a message, with the way to it if it may be started.
func (f File) subject() string { return cmp.Or(f.Chain, f.Path) }

// fileRules reports on a child's files, once its platform is settled.
type fileRules struct {
	*reporter
	weighing
	evidence Evidence
	own      *paired
	siblings []*paired
}

// check gives the problems that it has reported, apart from foreign files.
func (r fileRules) check() []Problem {
	isForeign := r.checkDecisive()
	problems := r.checkLoading(isForeign)
	if isForeign {
		return problems
	}
	siblings := filter.Map(r.siblings, func(p *paired) Sibling { return p.Sibling })
	r.reportFirstFew(foreignModules(r.own.Sibling, siblings), "modules are foreign")
	r.reportFirstFew(missingModules(r.own.Sibling, siblings), "packages lack one")
	r.reportFirstFew(versionSkews(r.own, r.siblings), "programs differ")
	r.warnAboutFiles()
	return problems
}

func (r fileRules) reportForeign(code finding.Code, files []File) {
	problems := filter.Map(files, func(f File) Problem { return foreignProblem(code, f, r.Platform) })
	r.reportFirstFew(problems, "files are foreign")
}

// checkDecisive reports the files that say what the image is, and says whether any is foreign.
func (r fileRules) checkDecisive() bool {
	foreign := foreignTo(r.Platform, r.decisive)
	switch code := r.foreignCode(); {
	case len(foreign) == 0:
	case code == finding.WrongBinary:
		f := foreign[max(0, slices.IndexFunc(foreign, func(f File) bool { return f.Path == r.main }))]
		message := fmt.Sprintf("the image declares %s, but %s is built for %s", r.Platform, f.subject(), f.Platform)
		r.reportProblem(Problem{Code: code, Path: f.Path, Message: message, setting: f.setting})
	default:
		r.reportForeign(code, foreign)
	}
	isAcceptedAsMixed := func(f File) bool { return r.policy.accepts(finding.MixedBinaries, f.Path) }
	setAside := foreignTo(r.Platform, r.setAside)
	r.reportForeign(finding.MixedBinaries, filter.Where(setAside, isAcceptedAsMixed))
	r.reportForeign(finding.WrongBinary, filter.Without(setAside, isAcceptedAsMixed))
	return len(foreign) > 0
}

// checkLoading reports what the start depends on, and then what may be started or differs from a sibling.
// If the image is foreign, the rest would be the same fault again.
func (r fileRules) checkLoading(isForeign bool) []Problem {
	problems := filter.Where(r.evidence.Problems, func(p Problem) bool {
		return p.Of == (platforms.Platform{}) || r.Platform.Runs(p.Of)
	})
	needed := len(problems)
	if !isForeign {
		more := slices.Concat(mayFail(r.own), differences(r.own, r.siblings), r.strayFiles())
		problems = r.withMore(problems, more)
	}
	for _, p := range problems[:needed] {
		r.reportProblem(p)
	}
	r.reportFirstFew(r.withoutRepeats(problems[:needed], problems[needed:]), "files fail")
	return problems
}

// withMore adds problems, but for those of foreign files that have rules of their own.
func (r fileRules) withMore(problems, more []Problem) []Problem {
	taken := r.takenFiles()
	positions := map[cause]int{}
	for i, p := range problems {
		positions[p.cause()] = i
	}
	for _, p := range more {
		if taken[p.foreignFile] {
			continue
		}
		p.Code = r.codeAsAllowed(p)
		if at, known := positions[p.cause()]; !known {
			positions[p.cause()] = len(problems)
			problems = append(problems, p)
		} else if p.outweighs(problems[at]) {
			problems[at] = p
		}
	}
	return problems
}

// strayFiles has a warning for each foreign file that nothing explains, or an error if the patch names it.
func (r fileRules) strayFiles() []Problem {
	chosenAmong := map[string]bool{}
	for _, f := range r.own.Files {
		if f.MayStart && r.own.hasChoice(f) {
			chosenAmong[f.RealPath] = true
		}
	}
	stray := filter.Without(r.evidence.Elsewhere, func(f File) bool { return chosenAmong[f.RealPath] })
	return filter.Map(foreignTo(r.Platform, stray), func(f File) Problem {
		if !r.policy.patches(f, r.Platform) {
			return foreignProblem(finding.ForeignFile, f, r.Platform)
		}
		p := foreignProblem(finding.MixedBinaries, f, r.Platform)
		p.Message += ", and the patch replaces it"
		return p
	})
}

// patches reports whether the patch replaces a file. Its author has thereby said that something starts it.
func (p Policy) patches(f File, platform platforms.Platform) bool {
	if p.Patch == nil || p.Strategy != config.Auto || p.accepts(finding.ForeignFile, f.Path) {
		return false
	}
	return slices.ContainsFunc(p.Patch.For(p.Checks.Tag, platform).Files, func(file config.PatchFile) bool {
		lacksChecksum := file.URL != "" && len(file.SHA256) == 0
		return file.Target == f.RealPath && !file.Remove && !lacksChecksum
	})
}

// takenFiles has the real paths of the modules, and of the files that say what the image is.
func (r fileRules) takenFiles() map[string]bool {
	taken := map[string]bool{}
	for _, f := range slices.Concat(r.decisive, r.setAside) {
		taken[f.RealPath] = true
	}
	for _, m := range r.own.Modules {
		taken[m.RealPath] = true
	}
	return taken
}

// codeAsAllowed gives a foreign program either of its two codes, if `allow` names that one.
func (r fileRules) codeAsAllowed(p Problem) finding.Code {
	codes := []finding.Code{finding.WrongBinary, finding.MixedBinaries}
	for _, code := range codes {
		if slices.Contains(codes, p.Code) && r.policy.accepts(code, p.Path) {
			return code
		}
	}
	return p.Code
}

// withoutRepeats leaves out the files that lack a library or loader for which there is a weightier finding already.
func (r fileRules) withoutRepeats(reported, problems []Problem) []Problem {
	isError := func(p Problem) bool { return !p.Uncertain && !r.policy.accepts(p.Code, p.Path) }
	told, toldAsError := map[string]bool{}, map[string]bool{}
	for _, p := range reported {
		told[p.Needs] = told[p.Needs] || isError(p)
	}
	for _, p := range problems {
		toldAsError[p.Needs] = toldAsError[p.Needs] || isError(p)
	}
	return filter.Without(problems, func(p Problem) bool {
		return p.Needs != "" && (told[p.Needs] || p.Uncertain && toldAsError[p.Needs])
	})
}

func (r fileRules) warnAboutFiles() {
	e := r.evidence
	promised := cmp.Or(r.Platform.Normal().Variant, "v1")
	if at := slices.IndexFunc(r.decisive, func(f File) bool { return f.Level > promised }); at >= 0 {
		f := r.decisive[at]
		r.report(finding.CPULevel, f.Path, "%s is built for %s/%s, in an image for %s", f.Path, f.Platform.Architecture,
			f.Level, r.Platform)
	}
	switch {
	case e.Partial:
		r.report(finding.Unverified, "",
			"some layers are held outside the registry or are not tar archives, and were not read")
	case r.Executables == "" && !slices.ContainsFunc(e.Excused, fits(r.Platform)):
		r.report(finding.Unverified, "", "the image has no native code to check its platform against")
	}
}
