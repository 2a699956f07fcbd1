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

	toldElsewhere map[statement]bool
}

// issue is one finding about a container, on all the platforms that have it.
type issue struct {
	pipeline.WorkloadFinding
	Standing verdict
}

func workloadViewOf(w *pipeline.Workload) workloadView {
	wv := workloadView{Workload: w, Verdict: verdict{string(w.Status), bad}, Issues: issuesOf(w)}
	switch w.Status {
	case pipeline.Healthy:
		wv.Verdict.Tone = good
	case pipeline.NotJudged:
		wv.Verdict = verdict{"not judged", caution}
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
	case state == pipeline.Unknown && w.Status == pipeline.Failed,
		state == pipeline.Missing && has(finding.Finding.Counts):
		return verdict{string(state), bad}
	case state != pipeline.Starts:
		return verdict{string(state), caution}
	case has(isWarning):
		return verdict{"warning", caution}
	}
	return verdict{"ok", good}
}

// Why lists the codes of its errors, and what else keeps it from a platform that it is not excluded from.
func (w workloadView) Why() string {
	var codes []string
	if w.Status == pipeline.Failed {
		codes = append(codes, string(imageFailed))
	}
	if slices.ContainsFunc(w.Platforms, func(p pipeline.Placement) bool { return p.State == pipeline.Missing }) {
		codes = append(codes, string(finding.MissingPlatform))
	}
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
	if w.Status == pipeline.NotJudged && len(w.Platforms) == 0 {
		return []string{"It is not judged, since the manifests do not say which image it has."}
	}
	if w.Status == pipeline.Failed && len(w.Platforms) == 0 {
		return []string{"None of its images could be read."}
	}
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

// Where names any pod, the container, its image and the line of the manifest.
func (i issue) Where() string {
	where := fmt.Sprintf("container %s, image %s, line %d of %s", i.Container, i.Image, i.Line,
		cmp.Or(i.File, "standard input"))
	if i.Pod == "" {
		return where
	}
	return "pod " + i.Pod + ", " + where
}

// Remedy says whether a patch would repair it, and gives the next step.
func (i issue) Remedy() string {
	lead := map[string]string{
		"relabel": "A relabel repairs it, so it needs no patch. ", "patch": "A patch repairs it. ",
	}[i.Repair]
	if lead == "" && i.Counts() && i.Repair != "publish" {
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
