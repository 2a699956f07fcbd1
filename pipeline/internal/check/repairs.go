package check

import (
	"context"
	"encoding/json"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

// Repairs has the action of each platform that was repaired, in what the first of the tags holds. It goes by the lock,
// and for a digest that is not in that, by our repair attestation. It is nil for an image that neither calls repaired.
func (s Signatures) Repairs(ctx context.Context, tags []resolve.Tag) (map[string]lock.Action, error) {
	groups := sameDigest(tags)
	if len(groups) == 0 {
		return nil, nil
	}
	tag := groups[0][0]
	for _, entry := range tag.Locked.Timeline() {
		switch {
		case entry.Digest != tag.Current || entry.Settings == "":
		case entry.Repaired():
			return actionsOf(entry.Platforms), nil
		default:
			return nil, nil
		}
	}
	for _, verifier := range s.Verifiers {
		predicate, err := s.Finder.Repair(ctx, tag.Reader, tag.Current, verifier)
		if err != nil {
			return nil, err
		}
		var said struct{ Platforms []lock.Platform }
		if json.Unmarshal(predicate, &said) == nil {
			return actionsOf(said.Platforms), nil
		}
	}
	return nil, nil
}

func actionsOf(platforms []lock.Platform) map[string]lock.Action {
	actions := map[string]lock.Action{}
	for _, p := range platforms {
		// An entry that is left out may have the label of one that stays.
		if p.Action != diagnose.Keep && p.Action != diagnose.LeaveOut {
			actions[p.Platform] = p.Action
		}
	}
	return actions
}
