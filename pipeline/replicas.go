package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
)

// rest is what an image has besides the first mirror's tags that follow its source.
type rest struct {
	// locked are the first mirror's tags that get the lock's digest whatever the source is.
	locked   []resolve.Tag
	replicas []replica
}

// conclusion is an image whose rest is to be served. The outcome has the entries of the tags that follow the source.
type conclusion struct {
	task    *run.Task
	rest    rest
	outcome run.Outcome
	err     error
	// served is what the replicas should hold, by name.
	served map[string]lock.Entry
}

// conclude is concludeAll for one image.
func (r restorer) conclude(ctx context.Context, t *run.Task, o run.Outcome, rest rest) (run.Outcome, error) {
	c := &conclusion{task: t, rest: rest, outcome: o}
	r.concludeAll(ctx, []*conclusion{c})
	return c.outcome, c.err
}

// concludeAll serves the rest of several images together, so that a digest which they share is signed once.
func (r restorer) concludeAll(ctx context.Context, all []*conclusion) {
	locked := make([][]*serving, len(all))
	for i, c := range all {
		for _, tag := range c.rest.locked {
			locked[i] = append(locked[i], &serving{task: c.task, tag: tag, entry: tag.Locked})
		}
	}
	r.serve(ctx, r.mirrors[0], slices.Concat(locked...))
	for i, c := range all {
		c.addLocked(locked[i])
		if c.err == nil {
			c.served, c.err = r.withHeld(ctx, c.task, c.outcome.Entries, c.outcome.Written.Tags)
		}
	}
	all = filter.Where(all, func(c *conclusion) bool { return c.err == nil })
	r.replicate(ctx, all)
	for _, c := range all {
		putBack := plan.PutBack(c.outcome.Written.Tags, r.mirrors[0].Address)
		c.outcome.Summary = stage.Join(c.outcome.Summary, stage.Of(putBack...))
	}
}

// addLocked takes in what came of the tags that get the lock's digest.
func (c *conclusion) addLocked(locked []*serving) {
	o, entries := &c.outcome, map[string]lock.Entry{}
	maps.Copy(entries, o.Entries)
	o.Entries = entries
	for _, s := range locked {
		if errors.Is(s.err, errNoCopy) {
			s.err = fault.Refuse("%s should hold %w; `fixarch rollback` with --to or --undo chooses another",
				s.tag.Name, s.err)
		}
		if s.err != nil {
			c.err = cmp.Or(c.err, s.err)
			continue
		}
		entries[s.tag.Name], o.Written = s.entry, o.Written.Plus(s.written)
		if s.entry.RolledBack() {
			o.Summary = stage.Join(o.Summary, stage.Summary{RunNotes: rollbackNotes(s.tag, s.entry)})
		}
	}
}

// withHeld adds the first mirror's tags that `overwrite: false` holds at a digest which
// the run has no entry for. A replica gets such a digest only if it is signed as ours.
func (r restorer) withHeld(
	ctx context.Context, t *run.Task, entries map[string]lock.Entry, tags []plan.Tag,
) (map[string]lock.Entry, error) {
	entries = maps.Clone(entries)
	for _, tag := range plan.In(tags, plan.Held) {
		if _, has := entries[tag.Name]; has || len(r.mirrors) == 1 || tag.Mirror != r.mirrors[0].Address {
			continue
		}
		switch ours, err := r.signatures.Cover(ctx, t.Target.Source, []resolve.Tag{tag}, tag.Current); {
		case err != nil:
			return nil, err
		case !ours:
			return nil, fault.Refuse("%s is not signed as ours, so the replicas do not get it: "+
				"delete the tag, or let it be overwritten", tag.Ref)
		}
		entries[tag.Name] = lock.Entry{Digest: tag.Current}
	}
	return entries, nil
}

// replica is an image's tags on one replica, or why they are not known.
type replica struct {
	mirror
	tags []resolve.Tag
	err  error
}

// like gives the replica's tags of the same names. One that is down has none.
func (r replica) like(first []resolve.Tag) []resolve.Tag {
	return filter.Where(r.tags, func(tag resolve.Tag) bool {
		return r.err == nil &&
			slices.ContainsFunc(first, func(other resolve.Tag) bool { return other.Name == tag.Name })
	})
}

func (r restorer) lookUpReplicas(ctx context.Context, target config.Target) []replica {
	replicas, _ := sched.Map(r.mirrors[1:], func(m mirror) (replica, error) {
		tags, err := resolve.LookUpToWrite(ctx, r.resolver.Tags(target, m.Mirror))
		return replica{m, tags, err}, nil
	})
	return replicas
}

// replicate brings the replicas level with the first mirror, which holds what is served. Each fails alone.
func (r restorer) replicate(ctx context.Context, all []*conclusion) {
	// onReplicas has the servings by replica, and then by image.
	onReplicas := make([][][]*serving, len(r.mirrors)-1)
	_ = sched.Each(r.mirrors[1:], func(at int, on mirror) error {
		for _, c := range all {
			onReplicas[at] = append(onReplicas[at], c.rest.replicas[at].servings(c))
		}
		r.serve(ctx, on, slices.Concat(onReplicas[at]...))
		return nil
	})
	for i, c := range all {
		for at, to := range c.rest.replicas {
			err := to.err
			for _, s := range onReplicas[at][i] {
				c.outcome.Written, err = c.outcome.Written.Plus(s.written), cmp.Or(err, s.err)
			}
			if err != nil {
				// Whatever the cause, it is the replica that failed, and not the image that is faulty.
				failure := fmt.Errorf("the replica %s: %s", c.task.Paths.Mirror(to.Address), err.Error())
				c.err = errors.Join(c.err, failure)
			}
		}
	}
}

func (r replica) servings(c *conclusion) (all []*serving) {
	for _, tag := range r.tags {
		if entry, found := c.served[tag.Name]; found && r.err == nil {
			all = append(all, &serving{task: c.task, tag: tag, entry: entry})
		}
	}
	return all
}
