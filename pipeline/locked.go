package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// This file has the ways in which Publish and Plan go by the lock, and not by the source.

// setApart leaves the image only the tags that follow its source, which may be none.
func (s stages) setApart(ctx context.Context, source resolve.Image, restorer restorer) (resolve.Image, rest) {
	others := rest{replicas: restorer.lookUpReplicas(ctx, source.Target)}
	source.Tags, others.locked = plan.Following(source, s.how.Locked)
	return source, others
}

// asLocked is the outcome for an image whose tags are as the lock says.
func asLocked(source resolve.Image, rest rest) run.Outcome {
	entry := slices.Concat(source.Tags, rest.locked)[0].Locked
	o := run.Published(source.Image, stage.FromLock(entry), apply.Outcome{Tags: plan.Tags(source.Tags, entry.Digest)})
	o.Entries = map[string]lock.Entry{}
	for _, tag := range source.Tags {
		o.Entries[tag.Name] = tag.Locked
	}
	return o
}

// orFromMirror takes a failure. If a locked run failed because upstream has deleted
// something, it serves the lock's digest from the mirror's own copy instead.
func (s stages) orFromMirror(
	ctx context.Context, t *run.Task, source resolve.Image, rest rest, restorer restorer, failed run.Outcome, err error,
) (run.Outcome, error) {
	isGone := func(f finding.Finding) bool { return f.Code == finding.MissingContent }
	if !s.how.Locked || !errors.Is(err, store.ErrNotFound) && !slices.ContainsFunc(failed.Summary.Findings, isGone) {
		return failed, err
	}
	source.Tags, rest.locked = nil, slices.Concat(source.Tags, rest.locked)
	o := asLocked(source, rest)
	o.Written = failed.Written
	o.Summary.RunNotes = []string{"Upstream no longer has all of the lock's digest, so the mirror's own copy is used."}
	o, ownErr := restorer.conclude(ctx, t, o, rest)
	if len(o.Entries) == 0 { // the mirror has none either
		return failed, err
	}
	return o, ownErr
}
