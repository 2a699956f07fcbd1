package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

// Summary is the run in a sentence or two.
func (v view) Summary() string {
	switch {
	case v.Command == "prune" && v.Mirror == "":
		return "Only the cache was looked at."
	case v.Command == "prune" && len(v.Images) == 0:
		return "No image to prune."
	}
	summary := v.counts()
	if warnings := v.warnings(); warnings > 0 {
		summary += " " + text.Plural(warnings, "warning") + "."
	}
	return strings.TrimSpace(summary + " " + v.written())
}

func (v view) counts() string {
	var labels []string
	for _, same := range groupBy(v.Images, func(image imageView) string { return image.Verdict.Label }) {
		labels = append(labels, fmt.Sprint(len(same), " ", same[0].Verdict.Label))
	}
	return strings.TrimSuffix(text.Plural(len(v.Images), "image")+": "+strings.Join(labels, ", "), ": ") + "."
}

func (v view) warnings() (count int) {
	for _, image := range v.Images {
		count += len(filter.Where(image.Findings, isWarning))
	}
	return count
}

// written says what became of the mirror.
func (v view) written() string {
	var bytes int64
	var tagged bool
	for _, image := range v.Images {
		bytes += image.Bytes
		tagged = tagged || hasName(image.Image, pipeline.Created, pipeline.Moved)
	}
	failed := slices.ContainsFunc(v.Report.Images, hasFailed)
	switch {
	case v.DryRun && v.Changed:
		return "Nothing was deleted: add --yes."
	case !v.Repairs() && v.Command != "import":
		return ""
	case !v.Changed && failed:
		return v.tense("Nothing was written.", "")
	case !v.Changed:
		return v.tense("Nothing was written.", "Nothing to write.")
	case failed && !tagged && !v.planned:
		// Blobs go up before their image is judged.
		return Size(bytes) + " uploaded, and no tag moved."
	}
	return Size(bytes) + v.tense(" uploaded.", " to upload.")
}
