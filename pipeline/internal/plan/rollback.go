package plan

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Rollback gives a name's entry after a rollback: to the digest that starts with
// to, or with undo to the newest, or else to the one before its present one.
func Rollback(entry lock.Entry, to string, undo bool) (lock.Entry, error) {
	timeline := entry.Timeline()
	switch {
	case undo && !entry.RolledBack():
		return entry, errors.New("it is not rolled back, so there is nothing to undo")
	case undo:
		return entry.MoveTo(0), nil
	case to == "" && len(entry.History) == 0:
		return entry, errors.New("the lock has no earlier digest of it; " +
			"`history` in images.yaml says how many are kept")
	case to == "":
		return entry.MoveTo(len(entry.RolledBackFrom) + 1), nil
	}
	var matches []int
	var known []string
	for i, step := range timeline {
		known = append(known, step.Digest.String())
		if strings.HasPrefix(step.Digest.String(), to) || strings.HasPrefix(step.Digest.Encoded(), to) {
			matches = append(matches, i)
		}
	}
	if len(matches) != 1 {
		return entry, fmt.Errorf("--to %s must name one of its digests, which are, newest first:\n  %s",
			to, strings.Join(known, "\n  "))
	}
	return entry.MoveTo(matches[0]), nil
}

// Following parts an image's tags into those that follow the source, and those that a rollback holds.
// In a locked run the source does not move.
func Following(image resolve.Image, locked bool) (following, rolledBack []resolve.Tag) {
	isHeld := func(tag resolve.Tag) bool {
		return tag.Locked.HoldsAgainst(image.Entry) || locked && tag.Locked.RolledBack()
	}
	return filter.Without(image.Tags, isHeld), filter.Where(image.Tags, isHeld)
}
