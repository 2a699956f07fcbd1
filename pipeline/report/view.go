package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// view is a report in words, for all the formats that people read.
type view struct {
	*pipeline.Report
	timing
	Images []imageView
	// Columns are the platforms of all images, without Windows versions.
	Columns []string
	// Failures has each cause of the images' errors once.
	Failures []failure
	// Workloads have columns of their own, since a pod may name a platform that no image has.
	Workloads       []workloadView
	WorkloadColumns []string
}

type imageView struct {
	*pipeline.Image
	timing
	Verdict verdict
	Rows    []row
	// Notes are the image's own, and those about its patches.
	Notes []string
	// SharesFailure means that the image's error is reported with those of others.
	SharesFailure bool
	toldElsewhere map[statement]bool
}

type row struct {
	pipeline.Platform
	Verdict  verdict
	Findings []finding.Finding
}

func newView(r *pipeline.Report) view {
	v := view{Report: r, timing: timing{planned: r.Command == "plan" || r.DryRun}}
	for _, image := range r.Images {
		iv := v.viewOf(image)
		for _, row := range iv.Rows {
			v.Columns = append(v.Columns, column(row.Platform.Platform))
		}
		v.Images = append(v.Images, iv)
	}
	v.Columns = filter.SortedSet(v.Columns)
	v.Failures = groupFailures(v.Images)
	v.Workloads = filter.Map(r.Workloads, workloadViewOf)
	v.WorkloadColumns = workloadColumns(v.Workloads)
	return v
}

func column(platform string) string {
	name, _, _ := strings.Cut(platform, ":")
	switch name {
	case "":
		return "no platform"
	case "linux/arm64/v8":
		return "linux/arm64"
	case "linux/arm":
		return "linux/arm/v7"
	}
	return name
}

func (v view) viewOf(image *pipeline.Image) imageView {
	iv := imageView{Image: image, Verdict: v.statusOf(image), timing: timing{v.planned && !repairedEarlier(image)}}
	iv.Notes = append(patchNotes(image), image.Notes...)
	for _, p := range image.Platforms {
		iv.Rows = append(iv.Rows, row{Platform: p})
	}
	for _, f := range image.Findings {
		at := slices.IndexFunc(iv.Rows, func(r row) bool { return r.Platform.Platform == f.Platform })
		if at < 0 && f.Platform != "" {
			at = slices.IndexFunc(iv.Rows,
				func(r row) bool { return column(r.Platform.Platform) == column(f.Platform) })
		}
		if at >= 0 {
			iv.Rows[at].Findings = append(iv.Rows[at].Findings, f)
		}
	}
	for i, r := range iv.Rows {
		iv.Rows[i].Verdict = iv.verdictOf(r)
	}
	return iv
}

// Repairs reports whether the command acts on platforms, or says how it would.
func (v view) Repairs() bool { return v.Command == "publish" || v.Command == "plan" }

// timing says whether a run's work, or an image's repairs, are still to be done.
type timing struct{ planned bool }

func (t timing) tense(past, future string) string {
	if t.planned {
		return future
	}
	return past
}

func hasFailed(image *pipeline.Image) bool {
	return image.Status == pipeline.Faulty || image.Status == pipeline.Failed
}

func hasName(image *pipeline.Image, states ...pipeline.TagState) bool {
	return slices.ContainsFunc(image.Names, func(n pipeline.Name) bool { return slices.Contains(states, n.State) })
}

// isServed reports whether some mirror has the image under one of its names, though another may have failed.
func isServed(image *pipeline.Image) bool {
	return hasName(image, pipeline.Created, pipeline.Moved, pipeline.Unchanged)
}

// repairedEarlier reports whether the mirror has the image's digest already, whatever else the run writes for it.
func repairedEarlier(image *pipeline.Image) bool {
	return !hasFailed(image) && (!image.Changed || image.OnlySigned || hasName(image, pipeline.Unchanged))
}

// cell is one image's rows in one column, under the worst of their verdicts.
type cell struct {
	Verdict verdict
	Rows    []row
}

// Cell is how the image stands in a column of the matrix.
func (iv imageView) Cell(name string) cell {
	c := cell{Verdict: verdict{"-", quiet}}
	for _, r := range iv.Rows {
		if column(r.Platform.Platform) != name {
			continue
		}
		c.Rows = append(c.Rows, r)
		if len(c.Rows) == 1 || r.Verdict.Tone > c.Verdict.Tone {
			c.Verdict = r.Verdict
		}
	}
	return c
}

// Done is the verdict, with the outcome of a smoke test.
func (r row) Done() string {
	return r.Verdict.Label + map[pipeline.Trial]string{
		pipeline.RunPassed: ", ran", pipeline.RunFailed: ", run failed", pipeline.NotRun: ", not run",
	}[r.Run]
}

func short(platform string) string { return strings.ReplaceAll(platform, "linux/", "") }

func shortDigest(d digest.Digest) string {
	_, hex, _ := strings.Cut(string(d), ":")
	return hex[:min(len(hex), 12)]
}

// State says what became of a name.
func (v view) State(n pipeline.Name) string {
	switch n.State {
	case pipeline.Created:
		return v.tense("created", "to create")
	case pipeline.Moved:
		return v.tense("moved", "to move") + " from " + shortDigest(n.Previous)
	case pipeline.Held:
		return "held at " + shortDigest(n.Previous)
	case pipeline.Deleted:
		return v.tense("deleted", "to delete")
	}
	return string(n.State)
}

// UnderMirror is a reference without the mirror's address, which a report gives once.
func (v view) UnderMirror(reference string) string {
	name, found := strings.CutPrefix(reference, v.Mirror)
	if !found || v.Mirror == "" || len(name) < 2 || name[0] != '/' && name[0] != ':' {
		return reference
	}
	return name[1:]
}

// Summary is the run in a sentence or two.
func (v view) Summary() string {
	switch {
	case v.Command == "prune" && v.Mirror == "":
		return "Only the cache was looked at."
	case v.Command == "prune" && len(v.Images) == 0:
		return "No image to prune."
	}
	summary := v.counts() + v.workloadCounts()
	if warnings := v.warnings(); warnings > 0 {
		summary += " " + text.Plural(warnings, "warning") + "."
	}
	if ran := v.ran(); ran > 0 && !v.Repairs() { // the table of repairs says so in each row
		summary += " " + text.Plural(ran, "platform") + " ran."
	}
	return strings.TrimSpace(summary + " " + v.written())
}

// ran counts the platforms that passed a smoke test.
func (v view) ran() (count int) {
	for _, image := range v.Images {
		count += len(filter.Where(image.Rows, func(r row) bool { return r.Run == pipeline.RunPassed }))
	}
	return count
}

func (v view) counts() string {
	var labels []string
	for _, same := range filter.GroupBy(v.Images, func(image imageView) string { return image.Verdict.Label }) {
		labels = append(labels, fmt.Sprint(len(same), " ", same[0].Verdict.Label))
	}
	return strings.TrimSuffix(text.Plural(len(v.Images), "image")+": "+strings.Join(labels, ", "), ": ") + "."
}

func (v view) warnings() (count int) {
	for _, image := range v.Images {
		count += len(filter.Where(image.Findings, isWarning))
	}
	for _, w := range v.Workloads {
		count += len(filter.Where(w.Issues, func(i issue) bool { return isWarning(i.Finding) }))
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

// patchNotes say, in a sentence each, what the image's patches change and from where.
func patchNotes(image *pipeline.Image) (notes []string) {
	for _, p := range image.Platforms {
		if p.Patch == nil || !image.Changed || repairedEarlier(image) {
			continue
		}
		say := func(format string, args ...any) {
			notes = append(notes, p.Platform+": "+fmt.Sprintf(format, args...)+".")
		}
		if p.Patch.Sibling != "" {
			say("it is made from the image for %s", p.Patch.Sibling)
		}
		if base := p.Patch.Base; base != nil {
			say("its base is %s (%s), in place of %s for %s",
				base.To, shortDigest(base.ToDigest), base.From, base.FromPlatform)
		}
		for _, f := range p.Patch.Files {
			say("%s is %s", f.Path, origin(f))
		}
	}
	return notes
}

func origin(f pipeline.PatchedFile) string {
	switch {
	case f.Kind == "":
		return f.Change
	case f.Kind != "go":
		return fmt.Sprintf("%s, from %s (%s)",
			f.Change, strings.TrimPrefix(f.SourcePath+" in "+f.Source, " in "), shortDigest(f.SourceDigest))
	}
	text := "built from " + f.Source
	if f.Commit != "" {
		text += " at commit " + f.Commit
	}
	text += " with " + f.Toolchain
	if f.Proof != "" {
		text += "; the proof is " + f.Proof
	}
	return text
}
