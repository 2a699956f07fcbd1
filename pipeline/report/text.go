package report

import (
	"cmp"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
)

func writeText(v view, options Options) string {
	t := &terminal{width: max(cmp.Or(options.Width, 100), 40), color: options.Color, cuts: options.Width > 0}
	images := v.shown(options)
	switch {
	case len(images) == 0, options.Detail != Whole && v.idle():
	case v.Command == "audit" || v.Command == "verify":
		t.mirror(v)
		t.matrix(v, images)
	default:
		t.mirror(v)
		t.table(v, images)
	}
	for _, image := range images {
		t.details(image)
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

// details writes an image's error, findings and notes. It leaves out what has been repaired: the table says that, and
// nobody need act.
func (t *terminal) details(image imageView) {
	findings := filter.Where(image.Findings, func(f finding.Finding) bool { return !f.Mended || image.planned })
	ownError := image.Error != "" && !image.SharesFailure
	if len(findings)+len(image.Notes) == 0 && !ownError {
		return
	}
	t.gapBefore()
	t.WriteString(t.paint(span{image.Source, bold}) + "\n")
	if ownError {
		t.WriteString("  " + t.paint(image.Verdict.span()) + "\n")
		t.paragraph(4, plain(image.Error))
	}
	for i, f := range findings {
		heading := "  " + t.paint(image.Standing(f).span()) + " " + t.paint(span{string(f.Code), bold})
		t.WriteString(strings.TrimRight(heading+" "+text.OneLine(f.Platform), " ") + "\n")
		t.paragraph(4, plain(f.Message))
		t.paragraph(4, span{threePlaces(f), dim})
		// A run of findings with one remedy gives it once, at its end.
		endsRun := i+1 == len(findings) || findings[i+1].Next != f.Next || findings[i+1].Patch != f.Patch ||
			findings[i+1].Accepted != ""
		switch {
		case f.Accepted != "":
			t.paragraph(4, plain("Accepted: "+f.Accepted))
		case f.Next != "" && endsRun:
			t.paragraph(4, plain("Next: "+f.Next))
			// These lines are for pasting, so they are neither wrapped nor quoted.
			for line := range strings.Lines(f.Patch) {
				t.WriteString("    " + text.OneLine(strings.TrimSuffix(line, "\n")) + "\n")
			}
		}
	}
	for _, note := range image.Notes {
		t.paragraph(2, plain(note))
	}
}
