package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/namespace"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// maxShown is how many tags or repositories a sentence names.
const maxShown = 20

// AddMembers gives the config's namespaces the members that a lock has. It replaces the config's entries, so it comes
// before any target is made.
func (r Resolver) AddMembers(in *lock.File) {
	if len(r.namespaces()) == 0 {
		return
	}
	r.Config.Images = namespace.Expand(r.Config, r.originsOf(in.Names).repositories)
}

// catalogue is what a run knows of one namespace's repositories.
type catalogue struct {
	// listed has those of upstream, or of the plan. It is empty if the lock's stand for them.
	listed []string
	// locked has those of the lock.
	locked []string
	// fromLock means that the lock also stands for the members' tags.
	fromLock bool
	err      error
}

// catalogues are by the namespace's source and line, which its members have too.
type catalogues map[entryKey]*catalogue

type entryKey struct {
	source config.Reference
	line   int
}

func keyOf(image *config.Image) entryKey {
	if image.IsMember() {
		return entryKey{image.Namespace, image.Line}
	}
	return entryKey{image.Source, image.Line}
}

// readCatalogues is AddMembers for a run's own lock, and also adds the members that upstream or the plan has. Those of
// the lock stay whatever the catalogue says, so that nothing is pruned on its word.
func (r Resolver) readCatalogues(ctx context.Context, s Selection) catalogues {
	entries := r.namespaces()
	if len(entries) == 0 {
		return nil
	}
	known := r.originsOf(r.Lock.Names)
	found := make([]catalogue, len(entries))
	_ = sched.Each(entries, func(i int, entry *config.Image) error {
		c := &found[i]
		c.locked = known.repositories(entry)
		c.fromLock = s.FromLock && len(c.locked) > 0
		if !c.fromLock {
			c.listed, c.err = r.listRepositories(ctx, entry, s)
		}
		return nil
	})
	all := catalogues{}
	for i, entry := range entries {
		all[keyOf(entry)] = &found[i]
	}
	r.Config.Images = namespace.Expand(r.Config, func(entry *config.Image) []string {
		c := all[keyOf(entry)]
		return slices.Concat(c.locked, c.listed)
	})
	return all
}

func (r Resolver) entries() (all []*config.Image) {
	for i := range r.Config.Images {
		all = append(all, &r.Config.Images[i])
	}
	return all
}

func (r Resolver) namespaces() []*config.Image {
	return filter.Where(r.entries(), (*config.Image).IsNamespace)
}

func (r Resolver) listRepositories(ctx context.Context, entry *config.Image, s Selection) ([]string, error) {
	switch {
	case r.Planned != nil:
		return r.Planned.Repositories(entry), nil
	case r.Locked:
		return nil, fmt.Errorf("%s has no repository for the namespace on line %d: publish once without --locked",
			s.LockFile, entry.Line)
	}
	listed, err := r.Catalogue(ctx, entry.Source.Host, namespace.Prefix(entry))
	switch {
	case err != nil:
		return nil, err
	case len(listed) == 0:
		return nil, fmt.Errorf("the registry's catalogue has nothing under %s: correct the path, "+
			"or log in with an account that sees its repositories", entry.Source)
	case len(namespace.Members(r.Config, entry, listed)) == 0:
		return nil, fault.Refuse("none of the catalogue's %d repositories under %s is chosen: "+
			"widen `repositories.match`, or narrow `repositories.exclude`", len(listed), entry.Source)
	}
	return listed, nil
}

// selectInMember is selectTags for a member. To have no tag is no failure of a member: its tags are then empty, and not
// nil.
func (r Resolver) selectInMember(
	ctx context.Context, member *config.Image, from *catalogue, known origins,
) (chosen selection) {
	switch {
	case from.err != nil:
		return chosen
	case r.Planned != nil:
		chosen.tags = r.Planned.Tags(member)
	case from.fromLock:
		chosen.tags = member.Tags.Select(known.lockedTags(member))
	default:
		tags, err := r.Readers.Source(member.Source).Tags(ctx)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return selection{err: err}
		}
		chosen = r.selectAmong(tags, member, known)
	}
	if chosen.err == nil && chosen.tags == nil {
		chosen.tags = []string{}
	}
	return chosen
}

// checkNamespaces gives what there is to say of the namespaces, and those that have failed.
func (r Resolver) checkNamespaces(
	all catalogues, selectors []*config.Image, chosen map[*config.Image]selection, s Selection,
) (notes []string, failed []Unresolved) {
	for _, entry := range r.namespaces() {
		members := filter.Where(selectors, func(image *config.Image) bool { return keyOf(image) == keyOf(entry) })
		from := all[keyOf(entry)]
		if invalid := filter.Without(from.listed, namespace.IsRepository); len(invalid) > 0 {
			notes = append(notes, fmt.Sprintf("No repository may be called %s, so that is left out.", someOf(invalid)))
		}
		note, err := from.check(members, chosen, s.Shard.Count > 0)
		if err != nil {
			failed = append(failed, Unresolved{config.Target{Image: entry, Source: entry.Source}, err})
		} else if note != "" {
			notes = append(notes, note)
		}
	}
	return notes, failed
}

// forgetMembers makes it unknown what the members of failed namespaces choose, so that nothing of theirs is pruned.
func (r Resolver) forgetMembers(failed []Unresolved, selected map[*config.Image][]string) {
	for _, image := range filter.Where(r.entries(), (*config.Image).IsMember) {
		if slices.ContainsFunc(failed, func(u Unresolved) bool { return keyOf(u.Target.Image) == keyOf(image) }) {
			selected[image] = nil
		}
	}
}

// check judges a namespace once its members have chosen their tags. In a shard, those are only some of them.
func (c *catalogue) check(members []*config.Image, chosen map[*config.Image]selection, isShard bool) (string, error) {
	if c.err != nil {
		return "", c.err
	}
	listed := map[string]bool{}
	for _, repository := range c.listed {
		listed[repository] = true
	}
	var hidden, idle []string
	for _, member := range members {
		repository, found := member.Source.Repository, chosen[member]
		if found.upstreamHas > 0 && !listed[repository] {
			hidden = append(hidden, repository)
		}
		if found.err == nil && len(found.tags) == 0 {
			idle = append(idle, repository)
		}
	}
	switch {
	case len(hidden) > 0:
		return "", fmt.Errorf("the registry's catalogue is cut short, since it lacks %s, which the registry has: "+
			"new repositories may be missed until it is whole, or the account may see all of it", someOf(hidden))
	case len(idle) == len(members) && !isShard:
		return "", fault.Refuse("no tag is chosen in any of the namespace's %d repositories: widen `tags`",
			len(members))
	case len(idle) > 0:
		return fmt.Sprintf("No tag is chosen in %s.", someOf(idle)), nil
	}
	return "", nil
}

func someOf(names []string) string { return text.SomeOf(names, maxShown) }
