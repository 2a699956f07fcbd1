package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/platforms"
)

// subject names a file at the start of a message, with the way to it if it is a start-up file.
func (f File) subject() string { return cmp.Or(f.Chain, f.Path) }

// reportFiles reports foreign files, and says whether any must be acted on.
func (j *judgement) reportFiles(code finding.Code, files []File) (counts bool) {
	var problems []Problem
	for _, f := range files {
		message := fmt.Sprintf("%s is built for %s, in an image for %s", f.subject(), f.Platform, j.Platform)
		problems = append(problems, Problem{Code: code, Path: f.Path, Message: message})
	}
	for _, p := range j.firstFew(problems, "files") {
		if j.report(p.Code, p.Path, "%s", p.Message) {
			counts = true
		}
	}
	return counts
}

// foreignCode tells a wrong program on a right base from the reverse. Under
// amd64, which builders write by default, it is the base that gave the stated platform.
func (j *judgement) foreignCode() finding.Code {
	mains := filter.Where(j.decisive, func(f File) bool { return f.Path == j.Evidence.Main })
	otherOS := slices.ContainsFunc(mains, func(f File) bool { return f.Platform.OS != j.stated.OS })
	if j.judged() || len(foreignTo(j.stated, mains)) > 0 && (j.stated.Architecture != "amd64" || otherOS) {
		return finding.WrongBinary
	}
	return finding.MixedBinaries
}

// checkFiles reports on the files, now that the child's platform is settled.
func (j *judgement) checkFiles() {
	e := j.Evidence
	foreign := foreignTo(j.Platform, j.decisive)
	switch code := j.foreignCode(); {
	case len(foreign) == 0:
	case code == finding.WrongBinary:
		f := foreign[max(0, slices.IndexFunc(foreign, func(f File) bool { return f.Path == e.Main }))]
		j.broken = j.report(code, f.Path, "the image declares %s, but %s is built for %s", j.Platform, f.subject(),
			f.Platform)
	default:
		j.broken = j.reportFiles(code, foreign)
	}
	isAcceptedAsMixed := func(f File) bool {
		return j.policy.Accepted(finding.Finding{Code: finding.MixedBinaries, Path: f.Path}) != ""
	}
	setAside := foreignTo(j.Platform, j.setAside)
	j.reportFiles(finding.MixedBinaries, filter.Where(setAside, isAcceptedAsMixed))
	j.reportFiles(finding.WrongBinary, filter.Without(setAside, isAcceptedAsMixed))
	for _, p := range e.Problems {
		// A foreign program's missing loader is the same fault again.
		if p.Of == (platforms.Platform{}) || j.Platform.Runs(p.Of) {
			j.reportProblem(p)
		}
	}
	if len(foreign) == 0 {
		j.checkModules()
		j.warnAboutFiles()
	}
}

func (j *judgement) warnAboutFiles() {
	e := j.Evidence
	modules := map[string]bool{}
	for _, m := range e.Modules {
		modules[m.Path] = true
	}
	j.reportFiles(finding.ForeignFile, filter.Without(e.Elsewhere, func(f File) bool {
		return j.Platform.Runs(f.Platform) || modules[f.Path] || slices.Contains(j.setAside, f)
	}))
	promised := cmp.Or(j.Platform.Normal().Variant, "v1")
	if at := slices.IndexFunc(j.decisive, func(f File) bool { return f.Level > promised }); at >= 0 {
		f := j.decisive[at]
		j.report(finding.CPULevel, f.Path, "%s is built for %s/%s, in an image for %s", f.Path, f.Platform.Architecture,
			f.Level, j.Platform)
	}
	switch {
	case e.Partial:
		j.report(finding.Unverified, "",
			"some layers are held outside the registry or are not tar archives, and were not read")
	case j.Executables == "" && !slices.ContainsFunc(e.Excused, fits(j.Platform)):
		j.report(finding.Unverified, "", "the image has no native code to check its platform against")
	}
}
