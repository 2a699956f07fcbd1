package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// workloadView is a workload in words.
type workloadView struct {
	*pipeline.Workload
	Verdict verdict
	// Issues has its findings, with those joined that differ only in their platform.
	Issues []issue
}

// issue is one finding about a container, on all the platforms that have it.
type issue struct {
	pipeline.WorkloadFinding
	Standing verdict
}

func workloadViewOf(w *pipeline.Workload) workloadView {
	wv := workloadView{Workload: w, Verdict: verdict{string(w.Status), bad}, Issues: issuesOf(w)}
	if w.Status == pipeline.Healthy {
		wv.Verdict.Tone = good
	}
	return wv
}

func issuesOf(w *pipeline.Workload) []issue {
	onAnyPlatform := func(f pipeline.WorkloadFinding) pipeline.WorkloadFinding {
		f.Platform, f.List, f.Config, f.Executables = "", "", "", ""
		return f
	}
	return filter.Map(filter.GroupBy(w.Findings, onAnyPlatform), func(same []pipeline.WorkloadFinding) issue {
		joined := onAnyPlatform(same[0])
		names := filter.Map(same, func(f pipeline.WorkloadFinding) string { return f.Platform })
		joined.Platform = strings.Join(filter.Distinct(names), ", ")
		return issue{joined, standing(joined.Finding)}
	})
}

func workloadColumns(workloads []workloadView) (columns []string) {
	for _, w := range workloads {
		for _, p := range w.Platforms {
			columns = filter.AppendNew(columns, column(p.Platform))
		}
	}
	return filter.SortedSet(columns)
}

func titleOf(w *pipeline.Workload) string {
	return strings.TrimSpace(w.Kind + " " + strings.TrimPrefix(w.Namespace+"/"+w.Name, "/"))
}

// Title names the workload as kubectl does.
func (w workloadView) Title() string { return titleOf(w.Workload) }

// Cell is how the workload stands in a column of the matrix.
func (w workloadView) Cell(name string) verdict {
	at := slices.IndexFunc(w.Platforms, func(p pipeline.Placement) bool { return column(p.Platform) == name })
	if at < 0 {
		return verdict{"-", quiet}
	}
	has := func(test func(finding.Finding) bool) bool {
		return slices.ContainsFunc(w.Findings, func(f pipeline.WorkloadFinding) bool {
			return column(f.Platform) == name && test(f.Finding)
		})
	}
	switch state := w.Platforms[at].State; {
	case state == pipeline.Fails:
		return verdict{"FAULT", bad}
	case state == pipeline.Unknown, state == pipeline.Missing && has(finding.Finding.Counts):
		return verdict{string(state), bad}
	case state != pipeline.Starts:
		return verdict{string(state), caution}
	case has(isWarning):
		return verdict{"warning", caution}
	}
	return verdict{"ok", good}
}

// Why lists the codes of its errors.
func (w workloadView) Why() string {
	var codes []string
	for _, f := range filter.Where(w.Findings, pipeline.WorkloadFinding.Counts) {
		codes = filter.AppendNew(codes, string(f.Code))
	}
	return strings.Join(codes, ", ")
}

// Repair lists what it takes to remove all its errors.
func (w workloadView) Repair() string {
	var repairs []string
	for _, f := range filter.Where(w.Findings, pipeline.WorkloadFinding.Counts) {
		repairs = filter.AppendNew(repairs, cmp.Or(f.Repair, "other"))
	}
	return strings.Join(repairs, " + ")
}

// Reasons explain the cells that no finding does.
func (w workloadView) Reasons() (reasons []string) {
	for _, p := range w.Platforms {
		isExplained := slices.ContainsFunc(w.Findings, func(f pipeline.WorkloadFinding) bool {
			return f.Code == finding.MissingPlatform && column(f.Platform) == column(p.Platform)
		})
		if p.Reason != "" && p.State != pipeline.Fails && !isExplained {
			reasons = append(reasons, p.Platform+": "+p.Reason)
		}
	}
	return reasons
}

// Where names the container, its image and the line of the manifest.
func (i issue) Where() string {
	return fmt.Sprintf("container %s, image %s, line %d of %s", i.Container, i.Image, i.Line,
		cmp.Or(i.File, "standard input"))
}

// Remedy says whether a patch would repair it, and gives the next step.
func (i issue) Remedy() string {
	lead := map[string]string{
		"relabel": "A relabel repairs it, so it needs no patch. ", "patch": "A patch repairs it. ",
	}[i.Repair]
	if lead == "" && i.Counts() {
		lead = "A patch does not repair it. "
	}
	return strings.TrimSpace(lead + i.Next)
}

func (v view) workloadCounts() string {
	if len(v.Workloads) == 0 {
		return ""
	}
	var labels []string
	for _, same := range filter.GroupBy(v.Workloads, func(w workloadView) string { return w.Verdict.Label }) {
		labels = append(labels, fmt.Sprint(len(same), " ", same[0].Verdict.Label))
	}
	return " " + text.Plural(len(v.Workloads), "workload") + ": " + strings.Join(labels, ", ") + "."
}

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
	// The findings below say why, so a screen can do without that column, and then without the names' starts.
	if t.cuts && totalWidth(columns) > t.width && header[len(header)-1] == "WHY" {
		columns = columns[:len(columns)-1]
	}
	if t.cuts {
		columns[2] = min(columns[2], max(columns[2]+t.width-totalWidth(columns), t.width/4))
	}
	t.gapBefore()
	for _, line := range lines {
		line[2].text = t.fit(line[2].text, columns[2])
		t.row(columns, line[:len(columns)]...)
	}
}

// workloadDetails writes why a workload does not start somewhere. It gives a patch's lines only the first time.
func (t *terminal) workloadDetails(w workloadView, pasted map[string]bool) {
	reasons := w.Reasons()
	if len(w.Issues)+len(reasons) == 0 {
		return
	}
	t.gapBefore()
	t.WriteString(t.paint(span{w.Title(), bold}) + "\n")
	for _, i := range w.Issues {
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

func markdownWorkloads(out *strings.Builder, v view) {
	if len(v.Workloads) == 0 {
		return
	}
	header := []string{"Kind", "Namespace", "Name"}
	for _, name := range v.WorkloadColumns {
		header = append(header, inertMarkdown(short(name)))
	}
	fmt.Fprintf(out, "\n| %s | Repair | Why |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)+2))
	for _, w := range v.Workloads {
		cells := []string{inertMarkdown(w.Kind), codeSpan(w.Namespace), codeSpan(w.Name)}
		for _, name := range v.WorkloadColumns {
			cells = append(cells, w.Cell(name).markdown())
		}
		fmt.Fprintf(out, "| %s | %s | %s |\n", strings.Join(cells, " | "), inertMarkdown(w.Repair()), inertMarkdown(w.Why()))
	}
}

func markdownWorkloadItems(w workloadView) (items []string) {
	for _, i := range w.Issues {
		f := i.Finding
		f.Next = i.Remedy()
		items = append(items, markdownFinding(i.Standing, f, i.Where()))
	}
	for _, reason := range w.Reasons() {
		items = append(items, inertMarkdown(reason))
	}
	return items
}
