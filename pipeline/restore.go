package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/check"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// This file serves what the lock says from the mirrors' own copies, with no
// upstream. That is how histories are kept, names roll back, and replicas are filled.

// mirror is one of the config's mirrors, with what a command does with a plan for it: apply it, or foresee it.
type mirror struct {
	resolve.Mirror
	carryOut func(context.Context, *run.Task, plan.Plan, *apply.Batch) (apply.Outcome, error)
}

func applying(to *apply.Destination) mirror {
	carryOut := func(ctx context.Context, t *run.Task, p plan.Plan, b *apply.Batch) (apply.Outcome, error) {
		delivery := to.Begin(t)
		if err := delivery.Copy(ctx, p); err != nil {
			return delivery.Written(), err
		}
		return delivery.Finish(ctx, b)
	}
	return mirror{to.Mirror(), carryOut}
}

type restorer struct {
	// mirrors has the first mirror, and then its replicas.
	mirrors    []mirror
	resolver   resolve.Resolver
	signatures check.Signatures
	// signing is nil if the run signs nothing.
	signing *config.Signing
	recheck bool
	// jobs lends further slots to the work on the mirrors, whose caller holds one.
	jobs *sched.Room
}

func (r *command) restorer(destinations []*apply.Destination, signatures check.Signatures) restorer {
	restorer := restorer{resolver: r.Resolver(), signatures: signatures, recheck: signatures.Thorough, jobs: r.Jobs}
	if run.CanSign(r.Config.Signing) {
		restorer.signing = r.Config.Signing
	}
	for _, to := range destinations {
		restorer.mirrors = append(restorer.mirrors, applying(to))
	}
	return restorer
}

// sideBySide does work on one mirror for every item, and waits for all.
func sideBySide[T any](r restorer, on mirror, items []T, work func(T)) {
	sched.Spread(r.jobs, on.Address.Host, items, work)
}

// serving is a tag that is to hold an entry's digest, and what has come of that.
type serving struct {
	task *run.Task
	tag  resolve.Tag
	// entry loses the earlier digests that turn out to be gone.
	entry   lock.Entry
	written apply.Outcome
	err     error
	settled bool
}

func (s *serving) isDue() bool { return !s.settled && s.err == nil }

// serve makes each tag hold its entry's digest, signed, with the entry's history behind it. All take each step
// together, since one write may sign them all.
func (r restorer) serve(ctx context.Context, on mirror, all []*serving) {
	sideBySide(r, on, all, func(s *serving) {
		if s.entry.Source != "" {
			s.tag = s.tag.Serving(s.entry, s.task.Target.Source)
		}
		s.tag.Overwrite = s.tag.Overwrite || s.entry.RolledBack() || s.tag.Locked.RolledBack()
		// The name's own signature is written last, so it stands for the history too.
		s.settled, s.err = r.isSettled(ctx, s.task, s.tag, s.entry.Digest)
		if !s.isDue() {
			s.written.Tags = plan.Tags([]resolve.Tag{s.tag}, s.entry.Digest)
		}
	})
	r.keepHistories(ctx, on, filter.Where(all, (*serving).isDue))
	due, copier := filter.Where(all, (*serving).isDue), r.copier(on)
	for _, s := range due {
		copier.expect(s.task, s.tag, s.entry.Digest)
	}
	sideBySide(r, on, due, func(s *serving) {
		written, err := copier.put(ctx, s.task, s.tag, s.entry.Digest)
		s.written, s.err = s.written.Plus(written), err
	})
}

func (r restorer) isSettled(ctx context.Context, t *run.Task, tag resolve.Tag, d digest.Digest) (bool, error) {
	if r.recheck || tag.Current != d {
		return false, nil
	}
	return r.signatures.Cover(ctx, t.Target.Source, []resolve.Tag{tag}, d)
}

// advance gives the lock's entries for tags that are about to get a new entry's digest.
func (r restorer) advance(t *run.Task, tags []plan.Tag, fresh lock.Entry) (all []*serving) {
	for _, tag := range tags {
		entry := tag.Locked
		if tag.State != plan.Held {
			entry = fresh.After(tag.Locked, r.resolver.Config.HistoryOf(t.Target.Image))
		} else if entry.Digest != tag.Current {
			continue // it is somebody else's
		}
		all = append(all, &serving{task: t, tag: tag.Tag, entry: entry})
	}
	return all
}

// keepHistories holds each of the names' other digests under a tag of its own, signed.
func (r restorer) keepHistories(ctx context.Context, on mirror, all []*serving) {
	all = filter.Where(all, func(s *serving) bool { return len(s.entry.Kept()) > 0 })
	copier := r.copier(on)
	for _, s := range all {
		for _, earlier := range s.entry.Kept() {
			copier.expect(s.task, s.tag.History(earlier, s.task.Target.Source), earlier.Digest)
		}
	}
	sideBySide(r, on, all, func(s *serving) { s.err = r.keepHistory(ctx, copier, s) })
}

func (r restorer) keepHistory(ctx context.Context, copier *copier, s *serving) error {
	for _, earlier := range s.entry.Kept() {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		written, err := r.keep(ctx, copier, s.task, s.tag.History(earlier, s.task.Target.Source), earlier.Digest)
		s.written = s.written.Plus(written)
		switch {
		case errors.Is(err, errNoCopy):
			s.entry = s.entry.Expire(earlier.Digest)
			s.written.Notes = append(s.written.Notes, fmt.Sprintf("The history of %s has lost %v.", s.tag.Name, err))
		case errors.Is(err, errCopyUnknown):
			s.written.Notes = append(s.written.Notes, fmt.Sprintf("The history of %s lacks %v.", s.tag.Name, err))
		case err != nil:
			return fmt.Errorf("keeping the history of %s: %w", s.tag.Name, err)
		}
	}
	return nil
}

func (r restorer) keep(
	ctx context.Context, copier *copier, t *run.Task, tag resolve.Tag, d digest.Digest,
) (none apply.Outcome, err error) {
	if tag.Current, err = store.Lookup(ctx, tag.Reader, tag.Ref.Tag); err != nil {
		return none, err
	}
	if settled, err := r.isSettled(ctx, t, tag, d); settled || err != nil {
		return none, err
	}
	written, err := copier.put(ctx, t, tag, d)
	if err == nil && tag.Current != d {
		written.Notes = append(written.Notes, fmt.Sprintf("The tag %s keeps %s.", tag.Ref.Tag, d))
	}
	written.Tags = nil // they are not among the image's names
	return written, err
}
