// Package prune works out what each repository need not hold any more, from the lock's stale names, and turns the
// plans' results back into each name's. Packages plan and apply decide and delete.
package prune

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/observe"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/plan/guard"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Request is all that a prune is made from.
type Request struct {
	Config *config.Config
	// Entries are all of the lock's.
	Entries map[string]lock.Entry
	resolve.Staleness
	Keep KeepList
}

// Repository is the pruning of one repository on one mirror, as far as it has come.
type Repository struct {
	Wanted plan.Wanted
	Plan   plan.Plan
	// Awaited has, for a stale name, a successor that the mirror lacks.
	Awaited map[string]string
	// lagging has the tags that stay and hold another digest than the lock says, each with what it does hold.
	lagging []plan.Holding
	// Done has the steps that would be taken, and then those that were. Notes say what is left, and why.
	Done  []plan.Step
	Notes []string
	Err   error
}

// On gives what the repositories that have stale names should hold on a mirror. It contacts nobody.
func (r Request) On(mirror config.Mirror) (all []*Repository) {
	byName := map[config.Reference]*Repository{}
	for _, stale := range r.Stale {
		repository := store.Repository(mirror.At(stale.Name))
		if byName[repository] == nil {
			inUse := plan.InUse{Tags: map[string]plan.User{}, Kept: r.Keep.digests, Read: r.Reads.Digests(repository)}
			byName[repository] = &Repository{Wanted: plan.Wanted{Repository: repository, InUse: inUse}}
			all = append(all, byName[repository])
		}
		r.addStale(&byName[repository].Wanted, mirror, stale)
	}
	staying := r.staying()
	// One mirror may lie under another's prefix, so a repository may have the names of several.
	for _, holder := range r.Config.Mirrors() {
		for name, entry := range staying {
			if found := byName[store.Repository(holder.At(name))]; found != nil {
				r.addStaying(&found.Wanted, holder, name, entry)
			}
		}
	}
	return all
}

// staying has every name that is not dropped. One that is asked for and not in the lock has a zero entry.
func (r Request) staying() map[string]lock.Entry {
	entries := map[string]lock.Entry{}
	for name := range r.Targets {
		entries[name] = lock.Entry{}
	}
	maps.Copy(entries, r.Entries)
	for _, stale := range r.Stale {
		entries[stale.Name] = stale.Entry
		if stale.Dropped {
			delete(entries, stale.Name)
		}
	}
	return entries
}

func (r Request) addStaying(wanted *plan.Wanted, mirror config.Mirror, name string, entry lock.Entry) {
	_, tag := config.SplitName(name)
	holdings := []plan.Holding{r.holding(mirror, name, tag, entry)}
	for _, earlier := range entry.Kept() {
		holdings = append(holdings, r.holding(mirror, name, resolve.HistoryTag(tag, earlier.Digest), earlier))
		if former := resolve.FormerHistoryTag(tag, earlier.Digest); former != "" {
			holdings = append(holdings, r.holding(mirror, name, former, earlier))
		}
	}
	original := originalTag(name)
	if entry.OriginalDigest() != "" {
		holdings = append(holdings, plan.Holding{Name: name, Tag: original, Digest: entry.OriginalDigest()})
	}
	for _, earlier := range entry.KeptWithOriginals() {
		d := earlier.OriginalDigest()
		holdings = append(holdings, plan.Holding{Name: name, Tag: resolve.HistoryTag(original, d), Digest: d})
	}
	for _, h := range holdings {
		wanted.InUse.Tags[h.Tag] = plan.AnotherName
		if h.Digest != "" {
			wanted.Stay = append(wanted.Stay, h)
		}
	}
}

func originalTag(name string) string {
	_, tag := config.SplitName(config.OriginalName(name))
	return tag
}

func (r Request) addStale(wanted *plan.Wanted, mirror config.Mirror, stale resolve.Stale) {
	// A pod that names the tag may run any of its digests.
	allKept := stale.Dropped && r.Keep.names(stale)
	for _, tag := range slices.Concat(r.staleTags(mirror, stale), staleOriginals(stale)) {
		wanted.Drop = append(wanted.Drop, tag)
		ref := store.Tagged(wanted.Repository, tag.Tag)
		if allKept || r.Keep.hasTag(path.Base(ref.Repository), tag.Tag) {
			wanted.InUse.Tags[tag.Tag] = plan.KeepList
		} else if r.Reads.Tag(ref) {
			wanted.InUse.Tags[tag.Tag] = plan.Config
		}
	}
	// An image that was repaired in place is its owner's, whatever became of images.yaml.
	if _, tag := config.SplitName(stale.Name); stale.Dropped && stale.Entry.InPlace {
		wanted.InUse.Tags[tag] = plan.Owner
	}
	wanted.Unfinished = append(wanted.Unfinished, stale.Entry.Pruning...)
}

// staleTags lists a stale name's own tag if it is dropped, and the history tags that go.
func (r Request) staleTags(mirror config.Mirror, stale resolve.Stale) (tags []plan.Stale) {
	entry := stale.Entry
	_, tag := config.SplitName(stale.Name)
	staleAs := func(tag string, held lock.Entry, reason plan.Reason) plan.Stale {
		return plan.Stale{Holding: r.holding(mirror, stale.Name, tag, held), Reason: reason}
	}
	addHistory := func(held lock.Entry, reason plan.Reason) {
		tags = append(tags, staleAs(resolve.HistoryTag(tag, held.Digest), held, reason))
		if formerTag := resolve.FormerHistoryTag(tag, held.Digest); formerTag != "" {
			former := staleAs(formerTag, held, reason)
			former.IfHeld = true
			tags = append(tags, former)
		}
	}
	if stale.Dropped {
		own := staleAs(tag, entry, plan.Dropped)
		own.HasOriginal = entry.Original || entry.LeftOriginal != ""
		if entry.Behind {
			earlier := filter.Map(entry.Kept(), func(kept lock.Entry) digest.Digest { return kept.Digest })
			own.Earlier = slices.Concat(earlier, entry.Expired)
		}
		tags = append(tags, own)
		for _, earlier := range entry.Timeline() {
			addHistory(earlier, plan.Dropped)
		}
	}
	for _, d := range entry.Expired {
		addHistory(lock.Entry{Source: entry.Source, Digest: d}, plan.Expired)
	}
	return tags
}

// staleOriginals lists the tags of a stale name's originals that go. The lock does not say which of its other digests
// were once originals, so each may have such a tag.
func staleOriginals(stale resolve.Stale) (tags []plan.Stale) {
	entry, tag := stale.Entry, originalTag(stale.Name)
	left := plan.Holding{Name: stale.Name, Tag: tag, Digest: entry.LeftOriginal}
	own := plan.Stale{Holding: left, Reason: plan.Expired}
	history := entry.Expired
	if stale.Dropped {
		own.Digest, own.Reason = cmp.Or(entry.OriginalDigest(), own.Digest), plan.Dropped
		held := filter.Map(entry.Timeline(), func(step lock.Entry) digest.Digest { return step.Digest })
		history = slices.Concat(history, entry.Originals(), held)
	}
	// A mirror that missed the name's last original is never given it.
	own.Earlier = slices.Concat(entry.Originals(), entry.Expired)
	if own.Digest != "" {
		tags = append(tags, own)
	}
	for _, d := range filter.Distinct(history) {
		earlier := plan.Holding{Name: stale.Name, Tag: resolve.HistoryTag(tag, d), Digest: d, Unsigned: true}
		tags = append(tags, plan.Stale{Holding: earlier, Reason: own.Reason, IfHeld: true})
	}
	return tags
}

// holding has every identity under which the name may be signed there. The lock does not say a source's host.
func (r Request) holding(mirror config.Mirror, name, tag string, entry lock.Entry) plan.Holding {
	h := plan.Holding{Name: name, Tag: tag, Digest: entry.Digest}
	for _, signedFor := range filter.AppendNew([]config.Mirror{mirror}, r.Config.Mirror) {
		for _, host := range r.SourceHosts {
			source := config.Reference{Host: host}
			named := resolve.Tag{Name: name, Mirror: signedFor, Ref: signedFor.At(name)}.Serving(entry, source)
			identities := plan.Identities(r.Config.Signing, source, []resolve.Tag{named})
			h.Identities = filter.AppendNew(h.Identities, identities...)
		}
	}
	return h
}

// Make observes the repository, plans for it, and has the plan checked.
func (r *Repository) Make(ctx context.Context, successors *Successors) {
	observed, err := observe.Repository(ctx, successors.mirror.Open(r.Wanted.Repository), r.Wanted)
	if err == nil {
		observed.Awaited, err = successors.awaited(ctx, r.Wanted, observed.Tags)
	}
	if err != nil {
		r.Err = err
		return
	}
	made := plan.Make(r.Wanted, observed)
	if r.Err = guard.Check(r.Wanted, observed, made); r.Err == nil {
		r.Plan, r.Done, r.Awaited = made, made.Drop, observed.Awaited
		r.lagging = lagging(r.Wanted.Stay, observed.Tags)
	}
}

func lagging(staying []plan.Holding, tags map[string]digest.Digest) (found []plan.Holding) {
	for _, h := range staying {
		if held := tags[h.Tag]; held != "" && held != h.Digest {
			h.Digest = held
			found = append(found, h)
		}
	}
	return found
}
