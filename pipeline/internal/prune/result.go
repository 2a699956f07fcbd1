package prune

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Tag is a tag that was deleted or would be, or that the registry could not delete.
type Tag struct {
	Ref     config.Reference
	Digest  digest.Digest
	Deleted bool
}

// Part is what became of one stale name in one repository.
type Part struct {
	Repository config.Reference
	Steps      []plan.Step
	Released   []plan.Release
}

// Result is what became of one stale name, on all mirrors.
type Result struct {
	Tags  []Tag
	Parts []Part
	Notes []string
	Err   error
	// open has the digests of which a mirror still has something to prune, and openTags the tags that hold them.
	open     map[digest.Digest]bool
	openTags map[string]bool
}

// Results gathers the repositories' results by name.
func Results(repositories []*Repository) map[string]*Result {
	results := map[string]*Result{}
	for _, r := range repositories {
		parts := map[string]*Part{}
		for _, stale := range r.Wanted.Drop {
			if results[stale.Name] == nil {
				results[stale.Name] = &Result{open: map[digest.Digest]bool{}, openTags: map[string]bool{}}
			}
			parts[stale.Name] = &Part{Repository: r.Wanted.Repository}
		}
		r.share(parts, results)
		for name, part := range parts {
			result := results[name]
			result.Parts = append(result.Parts, *part)
			result.Notes = append(result.Notes, r.Notes...)
			result.Err = errors.Join(result.Err, r.Err)
		}
	}
	return results
}

// share gives each name its steps, and says what is left of it.
func (r *Repository) share(parts map[string]*Part, results map[string]*Result) {
	untagged, planned := map[string]bool{}, map[string]digest.Digest{}
	for _, step := range r.Done {
		parts[step.Name].Steps = append(parts[step.Name].Steps, step)
		untagged[step.Tag] = true
	}
	for _, step := range r.Plan.Drop {
		planned[step.Tag] = step.Digest
	}
	for _, stale := range r.Wanted.Drop {
		held, found := planned[stale.Tag]
		if !found {
			continue
		}
		result := results[stale.Name]
		result.Tags = append(result.Tags, Tag{store.Tagged(r.Wanted.Repository, stale.Tag), held, untagged[stale.Tag]})
		if !untagged[stale.Tag] {
			result.open[held], result.openTags[stale.Tag] = true, true
		}
	}
	// The publish that moves such a tag must still know the digest as the name's own.
	for _, h := range r.lagging {
		if parts[h.Name] != nil {
			results[h.Name].open[h.Digest] = true
		}
	}
	for _, release := range r.Plan.Released {
		if part := parts[release.Name]; len(part.Steps) > 0 {
			part.Released = append(part.Released, release)
		}
	}
	for _, left := range r.Plan.Left {
		result := results[left.Name]
		note, settled := r.explain(left)
		result.Notes = append(result.Notes, note)
		if !settled {
			result.open[left.Digest], result.openTags[left.Tag] = true, true
		}
	}
}

// explain says why something is left. It is settled if it is no longer the stale name's, so the lock may forget it.
func (r *Repository) explain(left plan.Left) (note string, settled bool) {
	switch left.For {
	case plan.KeepList:
		return "What the keep list names is spared.", false
	case plan.Config:
		return "What images.yaml reads from the mirror is spared.", false
	case plan.LastCopy:
		return fmt.Sprintf("It is left in %s until %s has been published there.",
			r.Wanted.Repository, r.Awaited[left.Name]), false
	case plan.LastTag:
		return fmt.Sprintf("%s is left in %s, since no other tag leads to a part of it that is needed.",
			left.Digest, r.Wanted.Repository), false
	case plan.AnotherName:
		return fmt.Sprintf("%s is left, because another name needs that tag.",
			store.Tagged(r.Wanted.Repository, left.Tag)), true
	}
	return fmt.Sprintf("%s is left in %s, because somebody else has moved it or it is its own source.",
		left.Name, r.Wanted.Repository), true
}

// Entry is what the lock should say of a stale name from now on. It is zero if the name is done with.
func (r *Result) Entry(stale resolve.Stale) lock.Entry {
	entry := stale.Entry
	entry.Pruning = nil
	entry.Expired = filter.Where(entry.Expired, func(d digest.Digest) bool { return r.open[d] })
	if !r.openTags[originalTag(stale.Name)] {
		entry.LeftOriginal = ""
	}
	isOpen := func(step lock.Entry) bool { return r.open[step.Digest] || r.open[step.OriginalDigest()] }
	awaits := len(entry.Expired) > 0 || entry.LeftOriginal != ""
	if stale.Dropped && !awaits && !slices.ContainsFunc(entry.Timeline(), isOpen) {
		return lock.Entry{}
	}
	return entry
}

// Begin notes in the stale entries what some repositories are about to delete, and gives those entries. Once an index
// is gone, only the lock can say what was under it.
func Begin(entries map[string]lock.Entry, repositories []*Repository) map[string]lock.Entry {
	for _, r := range repositories {
		var manifests []digest.Digest
		for _, release := range r.Plan.Released {
			manifests = append(manifests, release.Digest)
		}
		// One name of each repository has all of its manifests.
		name := r.Wanted.Drop[0].Name
		entry := entries[name]
		entry.Pruning = filter.SortedSet(entry.Pruning, manifests)
		entries[name] = entry
	}
	return maps.Clone(entries)
}

// Untagged has the "repository:tag" of each tag that the repositories' steps take away.
func Untagged(repositories []*Repository) map[string]bool {
	names := map[string]bool{}
	for _, r := range repositories {
		for _, step := range r.Done {
			if step.Action == plan.Untag {
				names[r.Wanted.Repository.Repository+":"+step.Tag] = true
			}
		}
	}
	return names
}

// Spared lists the digests that stay in a folder even without a tag: those in use, and those that the lock's entries
// still list. An entry may list a digest for another mirror's sake, so what the folder's own repositories have
// deleted is not spared.
func Spared(entries map[string]lock.Entry, r Request, folder []*Repository) []digest.Digest {
	type manifestIn struct {
		repository string
		digest     digest.Digest
	}
	deleted := map[manifestIn]bool{}
	for _, pruned := range folder {
		for _, step := range pruned.Done {
			if step.Action == plan.Delete {
				deleted[manifestIn{pruned.Wanted.Repository.Repository, step.Digest}] = true
			}
		}
	}
	spared := slices.Concat(r.Keep.Digests(), r.Reads.All())
	for name, entry := range entries {
		repository, _ := config.SplitName(name)
		isDeleted := func(d digest.Digest) bool { return deleted[manifestIn{repository, d}] }
		listed := filter.Map(entry.Timeline(), func(step lock.Entry) digest.Digest { return step.Digest })
		spared = append(spared, filter.Without(slices.Concat(listed, entry.Originals(), entry.Expired), isDeleted)...)
	}
	return spared
}
