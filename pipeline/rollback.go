package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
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
	listed, err := r.Resolver().ListedNames(r.Lock)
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
	restorer := r.restorer(destinations, r.Signatures(run.AsVerifiers(signers), true))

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
	r.Each(ctx, r.Tasks, func(ctx context.Context, t *run.Task) (run.Outcome, error) {
		return rollBack(ctx, t, restorer, moved[t.Target.Names[0]])
	})
	report, err := r.report(ctx, "rollback")
	return report, errors.Join(err, r.SaveLock(r.Entries()))
}

func (r *command) nameUnderMirror(text string) string {
	for _, mirror := range r.Config.Mirrors() {
		if name, found := strings.CutPrefix(text, mirror.String()+"/"); found {
			return name
		}
	}
	return text
}

func rollBack(ctx context.Context, t *run.Task, restorer restorer, entry lock.Entry) (o run.Outcome, err error) {
	first := restorer.mirrors[0]
	tags, err := resolve.LookUp(ctx, restorer.resolver.Tags(t.Target, first.Mirror))
	if err != nil {
		return o, err
	}
	o.Summary = stage.Summary{SourceDigest: entry.SourceDigest, Digest: entry.Digest}
	o.Summary.RunNotes = rollbackNotes(tags[0], entry)
	s := &serving{task: t, tag: tags[0], entry: entry}
	restorer.serve(ctx, first, []*serving{s})
	if errors.Is(s.err, errNoCopy) {
		return run.Outcome{Written: s.written}, fault.Refuse("%w; choose another digest with --to", s.err)
	}
	if s.err != nil {
		return run.Outcome{Written: s.written}, s.err
	}
	o.Written, o.Entries = s.written, map[string]lock.Entry{tags[0].Name: s.entry}
	c := &conclusion{task: t, rest: rest{replicas: restorer.lookUpReplicas(ctx, t.Target)}, outcome: o}
	c.served = o.Entries
	restorer.replicate(ctx, []*conclusion{c})
	return c.outcome, c.err
}

func rollbackNotes(tag resolve.Tag, entry lock.Entry) []string {
	if !entry.RolledBack() {
		return []string{tag.Name + " follows its source again."}
	}
	return []string{fmt.Sprintf("%s is rolled back from %s. It stays until its source moves to yet another digest, "+
		"or until `fixarch rollback %[1]s --undo`.", tag.Name, entry.Latest().Digest)}
}
