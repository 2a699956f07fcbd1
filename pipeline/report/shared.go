package report

import (
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// many is how many images or workloads must have a finding for it to be told apart from them, and only once.
const many = 3

// statement is a finding as a report words it. Several images may have the same.
type statement struct {
	finding.Finding
	Standing verdict
}

func (iv imageView) statementOf(f finding.Finding) statement { return statement{f, iv.Standing(f)} }

// sharedFinding is a statement, and the images that it is about.
type sharedFinding struct {
	statement
	Sources []string
}

// Title names the image, or counts them.
func (s sharedFinding) Title() string {
	if len(s.Sources) == 1 {
		return s.Sources[0]
	}
	return fmt.Sprintf("%d images have one finding", len(s.Sources))
}

// groupFindings has each of the images' statements once, in the order in which they first come.
func groupFindings(images []imageView) (all []sharedFinding) {
	places := map[statement]int{}
	for _, image := range images {
		for _, said := range filter.Distinct(filter.Map(image.Findings, image.statementOf)) {
			if _, known := places[said]; !known {
				places[said] = len(all)
				all = append(all, sharedFinding{statement: said})
			}
			shared := &all[places[said]]
			shared.Sources = append(shared.Sources, image.Source)
		}
	}
	return all
}

// shareFindings gives the findings that many images have, and the images marked so that they leave those out.
func shareFindings(images []imageView) (marked []imageView, shared []sharedFinding) {
	shared = filter.Where(groupFindings(images), func(s sharedFinding) bool { return len(s.Sources) >= many })
	told := map[statement]bool{}
	for _, s := range shared {
		told[s.statement] = true
	}
	marked = slices.Clone(images)
	for i := range marked {
		marked[i].toldElsewhere = told
	}
	return marked, shared
}

// Shares reports whether one of the image's findings is told with those of other images.
func (iv imageView) Shares(f finding.Finding) bool { return iv.toldElsewhere[iv.statementOf(f)] }

func (iv imageView) ownFindings() []finding.Finding { return filter.Without(iv.Findings, iv.Shares) }
