package report

import (
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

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
	return view{Images: images}.warnings() < v.warnings()
}
