package observe

import (
	"context"
	"errors"

	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// missedAttachments is for a tree that the repository has whole, though no tag that was looked up holds it. A run may
// have stopped between copying and tagging it, so it gives what another mirror has attached to the tree.
func (l *look) missedAttachments(ctx context.Context, h plan.Holding) (attach.BySubject, error) {
	// A digest that is in the history was finished once, so a rollback needs no other mirror.
	inHistory, err := store.Lookup(ctx, l.from, resolve.HistoryTag(h.Tag, h.Digest))
	if err != nil || inHistory == h.Digest {
		return nil, err
	}
	missed := attach.BySubject{}
	for subject, attachments := range l.othersCopy(ctx, h, false).Carried {
		written, err := sched.Map(attachments, func(a attach.Attachment) (bool, error) { return l.hasTagOf(ctx, a) })
		if err != nil {
			return nil, err
		}
		for i, a := range attachments {
			if !written[i] {
				missed[subject] = append(missed[subject], a)
			}
		}
	}
	return missed, nil
}

// hasTagOf is false for a referrer. A tag is written with all its layers at once, so another mirror's would only add
// second signatures for the same names.
func (l *look) hasTagOf(ctx context.Context, a attach.Attachment) (bool, error) {
	if a.Suffix == "" {
		return false, nil
	}
	current, err := store.Lookup(ctx, l.from, a.Tag())
	if errors.Is(err, store.ErrWithheld) {
		return true, nil
	}
	return current != "", err
}
