package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// failure is one cause, and the images that it failed. The first one's error stands for all.
type failure struct {
	Verdict verdict
	Error   string
	Sources []string
	// Notes are those that all of its images have, if it has several.
	Notes []string
}

// groupFailures marks the images that share a failure, and takes from them the notes that it reports.
func groupFailures(images []imageView) []failure {
	var failed []*imageView
	for i := range images {
		if images[i].Error != "" {
			failed = append(failed, &images[i])
		}
	}
	causeOf := func(image *imageView) string { return string(image.Status) + " " + cmp.Or(image.Cause, image.Error) }
	return filter.Map(filter.GroupBy(failed, causeOf), failureOf)
}

func failureOf(images []*imageView) failure {
	f := failure{Verdict: images[0].Verdict, Error: images[0].Error}
	f.Sources = filter.Map(images, func(image *imageView) string { return image.Source })
	if len(images) == 1 {
		return f
	}
	f.Notes = images[0].Notes
	for _, image := range images {
		f.Notes = filter.Where(f.Notes, func(note string) bool { return slices.Contains(image.Notes, note) })
	}
	for _, image := range images {
		image.SharesFailure = true
		image.Notes = without(image.Notes, f.Notes)
	}
	return f
}

func without(notes, reported []string) []string {
	return filter.Without(notes, func(note string) bool { return slices.Contains(reported, note) })
}

// SharedFailures are those of more than one image.
func (v view) SharedFailures() []failure {
	return filter.Where(v.Failures, func(f failure) bool { return len(f.Sources) > 1 })
}

// Title names the image, or counts them.
func (f failure) Title() string {
	if len(f.Sources) == 1 {
		return f.Sources[0]
	}
	return fmt.Sprintf("%d images failed for one reason", len(f.Sources))
}

func failureLines(v view) string {
	var out strings.Builder
	write := func(subjects []string, noun, cause string) {
		who := subjects[0]
		if others := len(subjects) - 1; others > 0 {
			who += " and " + text.Plural(others, "other "+noun)
		}
		fmt.Fprintf(&out, "%s: %s\n", text.OneLine(who), cause)
	}
	for _, f := range v.Failures {
		write(f.Sources, "image", text.Flat(f.Error))
	}
	for _, same := range filter.GroupBy(v.Images, imageView.cause) {
		if cause := same[0].cause(); cause != "" {
			write(filter.Map(same, func(image imageView) string { return image.Source }), "image", cause)
		}
	}
	for _, same := range filter.GroupBy(v.Workloads, workloadView.cause) {
		if cause := same[0].cause(); cause != "" {
			write(filter.Map(same, workloadView.Title), "workload", cause)
		}
	}
	return out.String()
}

// cause words the finding that has made the image faulty. It is "" if none has.
func (iv imageView) cause() string {
	causes := filter.Where(iv.Findings, finding.Finding.Counts)
	if len(causes) == 0 || iv.Error != "" || !hasFailed(iv.Image) {
		return ""
	}
	// A finding with no next step was to be repaired, and what stopped that is the cause.
	return causeLine(causes[max(0, slices.IndexFunc(causes, func(f finding.Finding) bool { return f.Next != "" }))])
}

func (w workloadView) cause() string {
	if at := slices.IndexFunc(w.Issues, issue.Counts); at >= 0 {
		return causeLine(w.Issues[at].Finding)
	}
	return ""
}

func causeLine(f finding.Finding) string {
	return text.OneLine(string(f.Code)) + ": " + text.Flat(f.Message)
}
