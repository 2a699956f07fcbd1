package pipeline

import (
	"context"
	"fmt"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// newGoal is for names that the mirrors' own copies can serve. signing is nil if the run signs nothing.
func newGoal(cfg *config.Config, source resolve.Image, signing *config.Signing, names []plan.Name) run.Goal {
	return run.Goal{
		Image: plan.Image{
			Source: source.Source, Names: names, Signing: signing, KeepsHistory: cfg.HistoryOf(source.Image) > 0,
		},
		IfNoCopy: func(name string, lost error) error {
			return fault.Refuse("%s should hold %w; `fixarch publish --recheck` makes the newest digest again, "+
				"and `fixarch rollback` with --to or --undo chooses another", name, lost)
		},
	}
}

// advance is the goal for an image that has a new entry. Its Success has only what is said of the names that stay.
func advance(
	ctx context.Context, cfg *config.Config, signatures check.Signatures,
	source resolve.Image, fresh lock.Entry, locked bool,
) (run.Goal, error) {
	names, foreign := plan.Advance(source, fresh, cfg.HistoryOf(source.Image), locked)
	goal := newGoal(cfg, source, signatures.Signing, names)
	// The replicas get the digest at which `overwrite: false` holds the first mirror, if that is signed as ours.
	for _, tag := range foreign {
		ours := false
		if len(cfg.Replicas) > 0 {
			var err error
			if ours, err = signatures.Cover(ctx, source.Source, []resolve.Tag{tag}, tag.Current); err != nil {
				return goal, err
			}
		}
		if !ours && len(cfg.Replicas) > 0 {
			goal.Refusal = fault.Refuse("%s is not signed as ours, so the replicas do not get it: "+
				"delete the tag, or let it be overwritten", tag.Ref)
		}
		held := plan.Name{Name: tag.Name, Entry: lock.Entry{Digest: tag.Current}, Foreign: !ours}
		goal.Names = append(goal.Names, held)
	}
	goal.Success.Summary.RunNotes = heldNotes(goal.Names)
	return goal, nil
}

// heldNotes tell of the names, and the tags of originals, that do not follow their source.
func heldNotes(names []plan.Name) (notes []string) {
	for _, name := range names {
		if name.Entry.LeftOriginal != "" {
			notes = append(notes, check.LeftOriginalNote(name.Name))
		}
		switch {
		case name.Follows:
		case name.Entry.RolledBack():
			notes = append(notes, rollbackNote(name.Name, name.Entry))
		default:
			notes = append(notes,
				fmt.Sprintf("%s stays at %s, because overwrite is false.", name.Name, name.Entry.Digest))
		}
	}
	return notes
}

func rollbackNote(name string, entry lock.Entry) string {
	if !entry.RolledBack() {
		return name + " follows its source again."
	}
	return fmt.Sprintf("%s is rolled back from %s. It stays until its source moves to yet another digest, "+
		"or until `fixarch rollback %[1]s --undo`.", name, entry.Latest().Digest)
}
