package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
)

// outcome is what a delivered image still needs. It holds no tree, so that many can wait.
type outcome struct {
	top    store.Manifest
	wishes []wish
}

// deliver puts all of the image on the mirror by digest.
func (j *job) deliver(ctx context.Context) error {
	if err := j.endIfCurrent(ctx); err != nil || j.over {
		return err
	}
	d, err := j.decide(ctx)
	if err != nil {
		return err
	}
	carried, err := j.findAttachments(ctx, d)
	if err != nil {
		return err
	}
	repair, err := j.repair()
	if err != nil {
		return err
	}
	return j.push(ctx, d.root, carried, repair)
}

// push stores the tree by digest, and notes in the outcome what must still hang on it.
func (j *job) push(ctx context.Context, root *image.Node, carried attachments, repair json.RawMessage) error {
	j.outcome = &outcome{top: root.Manifest, wishes: j.wishes(root, j.namesIn(Created, Moved, Unchanged), carried, repair)}
	if err := j.wishForHeld(ctx); err != nil {
		return err
	}
	j.step("pushing")
	names := j.namesIn(Created, Moved)
	if j.Recheck {
		names = j.namesIn(Created, Moved, Unchanged)
	}
	// With nothing to sign or attach, the tag's own write brings the top manifest.
	if len(j.outcome.wishes) == 0 && !j.Recheck {
		return j.mover.Contents(ctx, root, writersOf(names))
	}
	return j.mover.Tree(ctx, root, writersOf(names))
}

// moveTags is the last step.
func (j *job) moveTags(ctx context.Context) error {
	moving := j.namesIn(Created, Moved)
	for _, p := range j.parts {
		if slices.Contains(moving, p.own) && p.own.held != "" {
			if err := j.keepOriginal(ctx, p); err != nil {
				return fmt.Errorf("keeping the original: %w", err)
			}
		}
	}
	return together.Each(j.names, func(i int, n *name) (err error) {
		// Somebody may have made the tag since the run began.
		if n.held == "" && j.Image.Overwrite != nil && !*j.Image.Overwrite {
			n.held, err = store.Lookup(ctx, n.reader, n.ref.Tag)
		}
		state := j.state(n)
		if err == nil && (state.State == Created || state.State == Moved) {
			err = j.mover.Manifest(ctx, n.writer, n.ref.Tag, j.outcome.top)
		}
		if err == nil {
			j.result.Names[i] = state
		}
		return err
	})
}

func (j *job) tagAndRecord(ctx context.Context) error {
	err := j.moveTags(ctx)
	if err == nil {
		j.markMended()
		j.record(j.namesIn(Created, Moved, Unchanged))
	}
	return err
}
