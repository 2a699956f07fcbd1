package pipeline

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// RollbackOptions say what Rollback moves, and where to.
type RollbackOptions struct {
	// Names are "repository:tag" under the mirror, with or without the mirror's address.
	Names []string
	// To is a digest in the names' history, or its start. Empty: the one before.
	To string
	// Undo moves the names to their newest digest, and lets them follow their sources again.
	Undo bool
}

// Rollback moves names to digests that they had before, on the mirror and its replicas. It needs the lock,
// and no upstream. Publish leaves such a name alone until its source moves to yet another digest.
func Rollback(ctx context.Context, cfg *config.Config, options Options, how RollbackOptions) (*Report, error) {
	if how.Undo && how.To != "" {
		return nil, run.Usage("--undo moves to the newest digest, and --to names another: choose one")
	}
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := run.RequireSigningKey(cfg); err != nil {
		return nil, err
	}
	listed, err := r.Resolver().KeptNames(r.Lock)
	if err != nil {
		return nil, err
	}
	moved := map[string]lock.Entry{}
	for _, text := range how.Names {
		name := r.nameUnderMirror(text)
		entry, locked := r.Lock.Names[name]
		if _, found := listed[name]; !found || !locked {
			return nil, run.Usage("%s is not a name in both %s and %s: write it as repository:tag, as the lock has it",
				text, cfg.File, options.Lock)
		}
		if moved[name], err = plan.Rollback(entry, how.To, how.Undo); err != nil {
			return nil, run.Usage("%s: %w", name, err)
		}
	}
	signers, err := r.LoadSigners(ctx)
	if err != nil {
		return nil, err
	}
	destinations, err := r.Destinations(ctx, signers)
	if err != nil {
		return nil, err
	}

	for _, name := range slices.Sorted(maps.Keys(moved)) {
		target := listed[name]
		for _, alias := range target.Names {
			if _, found := moved[alias]; !found {
				r.Note("%s is another name of the same image, and was not moved.", alias)
			}
		}
		target.Names = []string{name}
		t := r.NewTask(target)
		t.Title = t.Names[0]
	}
	rollback := &rollback{command: r, moved: moved, written: map[string]lock.Entry{}}
	r.Sync(ctx, r.Tasks, run.Sync{
		Resolve: resolveNames, Want: rollback.want, BeforeMoving: rollback.writeAhead,
		Destinations: destinations, Verifiers: run.AsVerifiers(signers), Thorough: true,
	})
	report, err := r.report(ctx, "rollback")
	return report, errors.Join(err, rollback.saveLock())
}

func (r *command) nameUnderMirror(text string) string {
	for _, mirror := range r.Config.Mirrors() {
		if name, found := strings.CutPrefix(text, mirror.String()+"/"); found {
			return name
		}
	}
	return text
}

// resolveNames is for a command that reads no source.
func resolveNames(_ context.Context, j *run.Job) (resolve.Image, error) {
	return resolve.Image{Target: j.Target, Tags: j.FirstTags()}, nil
}

type rollback struct {
	*command
	// moved has the entry that each name should get.
	moved map[string]lock.Entry

	mu sync.Mutex
	// written has those that are in the lock already.
	written map[string]lock.Entry
}

func (r *rollback) want(_ context.Context, _ *run.Job, source resolve.Image) (run.Goal, error) {
	name := source.Names[0]
	entry := r.moved[name]
	goal := newGoal(r.Config, source, r.Config.Signing, plan.MovedTo(source, entry))
	goal.Success.Summary = stage.Summary{
		SourceDigest: entry.SourceDigest, Digest: entry.Digest, RunNotes: []string{rollbackNote(name, entry)},
	}
	if entry.LeftOriginal != "" {
		goal.Success.Summary.RunNotes = append(goal.Success.Summary.RunNotes, check.LeftOriginalNote(name))
	}
	goal.IfNoCopy = func(_ string, lost error) error {
		return fault.Refuse("%w; choose another digest with --to", lost)
	}
	return goal, nil
}

// writeAhead puts a name's entry in the lock before its tag moves. A publish that then finds the tag moved also finds
// out why, and does not put it back.
func (r *rollback) writeAhead(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, done := r.written[name]; done {
		return nil
	}
	entry := r.moved[name]
	entry.Behind = true // until every mirror has it
	if err := r.WriteLock(map[string]lock.Entry{name: entry}); err != nil {
		return err
	}
	r.written[name] = entry
	return nil
}

// saveLock takes back what was written ahead for a name that then moved nowhere.
func (r *rollback) saveLock() error {
	entries := r.Entries()
	for name, ahead := range r.written {
		if _, moved := entries[name]; !moved {
			entries[name] = r.Lock.Names[name]
		}
		r.Lock.Names[name] = ahead
	}
	return r.SaveLock(entries)
}
