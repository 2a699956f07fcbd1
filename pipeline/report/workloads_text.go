package report

import (
	"cmp"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline"
)

// shownWorkloads are those that the text has.
func (v view) shownWorkloads(options Options) []workloadView {
	return filter.Where(v.Workloads, func(w workloadView) bool {
		warned := slices.ContainsFunc(w.Issues, func(i issue) bool { return isWarning(i.Finding) })
		return options.Detail != Quiet || w.Status != pipeline.Healthy || warned && options.WarningsFail
	})
}

// workloadMatrix has one line for each workload.
func (t *terminal) workloadMatrix(workloads []workloadView) {
	if len(workloads) == 0 {
		return
	}
	names := workloadColumns(workloads)
	header := slices.Concat([]string{"KIND", "NAMESPACE", "NAME"}, filter.Map(names, short))
	if slices.ContainsFunc(workloads, func(w workloadView) bool { return w.Why() != "" }) {
		header = append(header, "REPAIR", "WHY")
	}
	lines := [][]span{filter.Map(header, func(title string) span { return span{title, dim} })}
	for _, w := range workloads {
		line := []span{plain(w.Kind), plain(cmp.Or(w.Namespace, "-")), plain(w.Name)}
		for _, name := range names {
			line = append(line, w.Cell(name).span())
		}
		lines = append(lines, append(line, plain(w.Repair()), plain(w.Why()))[:len(header)])
	}
	columns := columnWidths(lines)
	// The findings below say why and what repairs it, so a screen can do without those, and then without names' starts.
	for t.cuts && totalWidth(columns) > t.width && len(columns) > 3+len(names) {
		columns = columns[:len(columns)-1]
	}
	shortened := []int{1, 0, 2}
	for _, i := range shortened {
		if t.cuts {
			columns[i] = min(columns[i], max(columns[i]+t.width-totalWidth(columns), len(header[i]), t.width/6))
		}
	}
	t.gapBefore()
	for _, line := range lines {
		for _, i := range shortened {
			line[i].text = t.fit(line[i].text, columns[i])
		}
		t.row(columns, line[:len(columns)]...)
	}
}

// workloadDetails writes why a workload does not start somewhere. It gives a patch's lines only the first time.
func (t *terminal) workloadDetails(w workloadView, pasted map[string]bool) {
	issues, reasons := w.ownIssues(), w.Reasons()
	if len(issues)+len(reasons) == 0 {
		return
	}
	t.gapBefore()
	t.WriteString(t.paint(span{w.Title(), bold}) + "\n")
	for _, i := range issues {
		t.findingHeading(i.Standing, i.Finding)
		t.paragraph(4, plain(i.Message))
		t.paragraph(4, span{i.Where(), dim})
		switch {
		case i.Accepted != "":
			t.paragraph(4, plain("Accepted: "+i.Accepted))
		case i.Patch != "" && pasted[i.Image+i.Patch]:
			t.paragraph(4, plain("Next: A patch repairs it. Its lines are above, for "+i.Image+"."))
		case i.Remedy() != "":
			t.paragraph(4, plain("Next: "+i.Remedy()))
			t.patchLines(i.Patch)
			pasted[i.Image+i.Patch] = true
		}
	}
	for _, reason := range reasons {
		t.paragraph(2, plain(reason))
	}
}

func (t *terminal) sharedIssue(s sharedIssue) {
	t.gapBefore()
	t.WriteString(t.paint(span{s.Title(), bold}) + "\n")
	t.finding(s.statement, true)
	for _, place := range s.Places {
		t.paragraph(2, span{place, dim})
	}
}
