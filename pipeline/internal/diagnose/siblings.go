package diagnose

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// compareWithSiblings tells a broken platform's findings which platforms are free of
// the fault, since that is why the image's publisher has not noticed it.
func compareWithSiblings(judgements []*judgement) {
	var healthy []string
	for _, j := range judgements {
		examined := !j.Artifact && !j.Unexamined && !j.Evidence.Partial
		if examined && !slices.ContainsFunc(j.Findings, isError) {
			healthy = filter.AppendNew(healthy, j.Platform.String())
		}
	}
	if len(healthy) == 0 {
		return
	}
	remark := "; its sibling " + healthy[0] + " is healthy"
	if len(healthy) > 1 {
		remark = "; its siblings " + listed(healthy) + " are healthy"
	}
	for _, j := range judgements {
		for i, f := range j.Findings {
			if f.Counts() && IsStartFailure(f.Code) {
				j.Findings[i].Message += remark
			}
		}
	}
}

func isError(f finding.Finding) bool { return f.Severity == finding.Error }

// IsStartFailure reports whether a code means that the image's own content keeps it from starting.
func IsStartFailure(code finding.Code) bool { return slices.Contains(startFailures, code) }

var startFailures = []finding.Code{
	finding.WrongBinary, finding.MixedBinaries, finding.LoaderMissing, finding.NotExecutable, finding.LibraryMissing,
	finding.LibraryTooOld, finding.ForeignModule, finding.UserUnknown, finding.DiffIDMismatch,
}
