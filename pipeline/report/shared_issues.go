package report

import (
	"fmt"

	"github.com/fixarch/fixarch/internal/filter"
)

// sharedIssue is a statement that many workloads have, and each place that has it.
type sharedIssue struct {
	statement
	Places    []string
	workloads int
}

// Title counts the workloads.
func (s sharedIssue) Title() string { return fmt.Sprintf("%d workloads have one finding", s.workloads) }

// said is the issue without its place.
func (i issue) said() statement {
	f := i.Finding
	f.Next = i.Remedy()
	return statement{f, i.Standing}
}

// shareIssues gives the issues that many workloads have, and the workloads marked so that they leave those out.
func shareIssues(workloads []workloadView) (marked []workloadView, shared []sharedIssue) {
	type owned struct {
		issue
		owner *workloadView
	}
	var all []owned
	for at, w := range workloads {
		all = append(all, filter.Map(w.Issues, func(i issue) owned { return owned{i, &workloads[at]} })...)
	}
	told := map[statement]bool{}
	for _, same := range filter.GroupBy(all, owned.said) {
		owners := filter.GroupBy(same, func(o owned) *workloadView { return o.owner })
		if len(owners) < many {
			continue
		}
		told[same[0].said()] = true
		places := filter.Map(same, func(o owned) string { return o.owner.Title() + ": " + o.Where() })
		shared = append(shared, sharedIssue{same[0].said(), places, len(owners)})
	}
	return filter.Map(workloads, func(w workloadView) workloadView {
		w.toldElsewhere = told
		return w
	}), shared
}

func (w workloadView) shares(i issue) bool { return w.toldElsewhere[i.said()] }

func (w workloadView) ownIssues() []issue { return filter.Without(w.Issues, w.shares) }
