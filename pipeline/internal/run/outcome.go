package run

import (
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/prune"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// Outcome is what the stages gave for one image.
type Outcome struct {
	Summary stage.Summary
	// Written is what apply did, or what a plan foresees.
	Written apply.Outcome
	// Repaired means a new digest, and Verbatim a faulty image that is copied as images.yaml asks.
	Repaired, Verbatim bool
	// Archived are the image's names in an export, which replace those on the mirror.
	Archived []string
	// Pruned are the tags that a prune deleted or left.
	Pruned []prune.Tag
	// Entries are for the lock.
	Entries map[string]lock.Entry
}

// Published is the outcome for an image that is on the mirror, or would be.
func Published(settings *config.Image, s stage.Summary, written apply.Outcome) Outcome {
	switch {
	case settings.Verbatim() && fault.IfAny(s.Findings) != nil:
		return Outcome{Summary: s, Written: written, Verbatim: true}
	case s.NewDigest():
		return Outcome{Summary: s.Repaired(), Written: written, Repaired: true}
	}
	return Outcome{Summary: s, Written: written}
}
