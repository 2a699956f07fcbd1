package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

func writeText(v view, options Options) string {
	t := &terminal{width: max(cmp.Or(options.Width, 100), 40), color: options.Color, cuts: options.Width > 0}
	images, shared := shareFindings(v.shown(options))
	switch {
	case len(images) == 0, options.Detail != Whole && v.idle():
	case v.Command == "audit" || v.Command == "verify":
		t.mirror(v)
		t.matrix(v, images)
	default:
		t.mirror(v)
		t.table(v, images)
	}
	workloads, sharedIssues := shareIssues(v.shownWorkloads(options))
	t.workloadMatrix(workloads)
	pasted := map[string]bool{}
	for _, image := range images {
		t.details(image, v.planLines(image))
		for _, f := range image.Findings {
			pasted[image.Source+f.Patch] = true
		}
	}
	for _, s := range shared {
		t.sharedFinding(s)
	}
	for _, w := range workloads {
		t.workloadDetails(w, pasted)
	}
	for _, s := range sharedIssues {
		t.sharedIssue(s)
	}
	for _, f := range v.SharedFailures() {
		t.sharedFailure(v, f)
	}
	t.gapBefore()
	for _, note := range v.shownNotes(options.Detail, images) {
		t.paragraph(0, plain(note))
	}
	t.paragraph(0, span{v.Summary(), bold})
	if options.Detail == Brief && v.hidesWarnings(images) {
		t.paragraph(0, span{"`fixarch verify` lists the warnings of unchanged images.", dim})
	}
	return t.String()
}

func (t *terminal) mirror(v view) {
	if v.Mirror != "" {
		t.WriteString(t.paint(span{"Mirror ", dim}) + text.OneLine(v.Mirror) + "\n\n")
	}
}

// sharedFailure writes a failure of several images. It names them only if the table has others that failed.
func (t *terminal) sharedFailure(v view, f failure) {
	t.gapBefore()
	t.WriteString(t.paint(span{f.Title() + ". The first error:", f.Verdict.span().colour}) + "\n")
	t.paragraph(2, plain(f.Error))
	for _, note := range f.Notes {
		t.paragraph(2, plain(note))
	}
	if len(v.Failures) > 1 {
		t.paragraph(2, span{"They are " + strings.Join(f.Sources, ", ") + ".", dim})
	}
}

// details writes an image's error, findings, notes and plan. It leaves out what has been repaired: the table says
// that, and nobody need act.
func (t *terminal) details(image imageView, plan []string) {
	findings := filter.Where(image.ownFindings(), func(f finding.Finding) bool { return !f.Mended || image.planned })
	ownError := image.Error != "" && !image.SharesFailure
	if len(findings)+len(image.Notes)+len(plan) == 0 && !ownError {
		return
	}
	t.gapBefore()
	t.WriteString(t.paint(span{image.Source, bold}) + "\n")
	if ownError {
		t.WriteString("  " + t.paint(image.Verdict.span()) + "\n")
		t.paragraph(4, plain(image.Error))
	}
	for i, f := range findings {
		// A run of findings with one remedy gives it once, at its end.
		endsRun := i+1 == len(findings) || findings[i+1].Next != f.Next || findings[i+1].Patch != f.Patch ||
			findings[i+1].Accepted != ""
		t.finding(image.statementOf(f), endsRun)
	}
	for _, note := range image.Notes {
		t.paragraph(2, plain(note))
	}
	for _, line := range plan {
		t.WriteString("  " + t.paint(span{text.OneLine(line), dim}) + "\n")
	}
}

// sharedFinding leaves out what has been repaired, as details does.
func (t *terminal) sharedFinding(s sharedFinding) {
	if s.Standing == (verdict{"mended", changed}) {
		return
	}
	t.gapBefore()
	t.WriteString(t.paint(span{s.Title(), bold}) + "\n")
	t.finding(s.statement, true)
	t.paragraph(2, span{"They are " + strings.Join(s.Sources, ", ") + ".", dim})
}

func (t *terminal) finding(f statement, withRemedy bool) {
	t.findingHeading(f.Standing, f.Finding)
	t.paragraph(4, plain(f.Message))
	t.paragraph(4, span{threePlaces(f.Finding), dim})
	switch {
	case f.Accepted != "":
		t.paragraph(4, plain("Accepted: "+f.Accepted))
	case f.Next != "" && withRemedy:
		t.paragraph(4, plain("Next: "+f.Next))
		t.patchLines(f.Patch)
	}
}

func (t *terminal) findingHeading(standing verdict, f finding.Finding) {
	heading := "  " + t.paint(standing.span()) + " " + t.paint(span{string(f.Code), bold})
	t.WriteString(strings.TrimRight(heading+" "+text.OneLine(f.Platform), " ") + "\n")
}

// patchLines are for pasting, so they are neither wrapped nor quoted.
func (t *terminal) patchLines(patch string) {
	for line := range strings.Lines(patch) {
		t.WriteString("    " + text.OneLine(strings.TrimSuffix(line, "\n")) + "\n")
	}
}

// writes reports whether the command brings the mirror to a state, so that it may have nothing to do.
func (v view) writes() bool { return v.Repairs() || v.Command == "import" || v.Command == "rollback" }

func (v view) idle() bool {
	return v.writes() && !v.Changed && !slices.ContainsFunc(v.Report.Images, hasFailed)
}

// shown are the images that the text has, each with only the parts that it shows.
func (v view) shown(options Options) (images []imageView) {
	for _, image := range v.Images {
		warned := slices.ContainsFunc(image.Findings, isWarning)
		isNews := image.Changed || hasFailed(image.Image) || warned && options.WarningsFail
		switch {
		case options.Detail == Whole:
		case !isNews && options.Detail == Quiet:
			continue
		case !isNews && v.writes():
			image = image.asBefore()
		case v.Command == "import":
			image.Rows = nil // an import judges no platform
		}
		images = append(images, image)
	}
	return images
}

// asBefore is an unchanged image without what the run that published it has reported. It keeps what is true of its tags
// today.
func (iv imageView) asBefore() imageView {
	image := *iv.Image
	image.Names = filter.Where(image.Names, func(n pipeline.Name) bool { return n.State != pipeline.Unchanged })
	image.Findings = filter.Where(image.Findings, func(f finding.Finding) bool { return f.Code == finding.MovedTag })
	iv.Image = &image
	iv.Rows = nil
	iv.Notes = without(iv.Notes, image.LastingNotes)
	return iv
}

// shownNotes are the notes on the whole run.
func (v view) shownNotes(detail Detail, images []imageView) []string {
	switch {
	case detail == Whole, v.Command == "export", v.Command == "prune": // these two say in notes what they did
		return v.Notes
	case detail == Quiet && len(images) == 0:
		return nil
	case detail == Quiet, v.idle():
		return without(v.Notes, v.LastingNotes)
	}
	return v.Notes
}

// hidesWarnings reports whether the summary counts a warning that the images do not show.
func (v view) hidesWarnings(images []imageView) bool {
	return view{Images: images, Workloads: v.Workloads}.warnings() < v.warnings()
}
