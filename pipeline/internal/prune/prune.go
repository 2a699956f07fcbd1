// Package prune turns the lock's stale names into one job for each repository of each
// mirror, and the jobs' results back into each name's. It reads; apply does the deleting.
package prune

import (
	"context"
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

// Job is the pruning of one repository on one mirror, as far as it has come.
type Job struct {
	// Mirror is the mirror's place in the config's list.
	Mirror   int
	Deletion plan.Deletion
	// Gone has the tags that would be deleted, and then those that were. Notes say what is left, and why.
	Gone  map[string]bool
	Notes []string
	Err   error

	reader  store.Reader
	request plan.PruneRequest
	// unwanted has the tags of each stale name, and inUse the names of which something is spared.
	unwanted map[string][]plan.Unwanted
	inUse    map[string]bool
}

// Jobs contacts nobody. entries are all of the lock's.
func Jobs(
	entries map[string]lock.Entry, stale []resolve.Stale, inUse []config.Reference, mirrors []resolve.Mirror,
) (jobs []Job) {
	staying := maps.Clone(entries)
	byRepository := map[string][]resolve.Stale{}
	for _, s := range stale {
		repository, _ := config.SplitName(s.Name)
		byRepository[repository] = append(byRepository[repository], s)
		staying[s.Name] = s.Entry
		if unwanted, _ := plan.UnwantedTags(s, inUse); s.Dropped && len(unwanted) > 0 {
			delete(staying, s.Name)
		}
	}
	stayingIn := map[string][]lock.Entry{}
	for name, entry := range staying {
		repository, _ := config.SplitName(name)
		stayingIn[repository] = append(stayingIn[repository], entry)
	}
	for _, repository := range slices.Sorted(maps.Keys(byRepository)) {
		job := Job{unwanted: map[string][]plan.Unwanted{}, inUse: map[string]bool{}}
		job.request.Spared = Spared(stayingIn[repository], inUse)
		for _, s := range byRepository[repository] {
			job.unwanted[s.Name], job.inUse[s.Name] = plan.UnwantedTags(s, inUse)
			job.request.Unwanted = append(job.request.Unwanted, job.unwanted[s.Name]...)
			job.request.Unfinished = append(job.request.Unfinished, s.Entry.Pruning...)
		}
		for i, mirror := range mirrors {
			job.Mirror = i
			job.request.Repository = mirror.Address.At(repository)
			job.reader = mirror.Open(job.request.Repository)
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// Spared lists the digests that stay even if they have lost their tag: those that entries keep, and those in use.
func Spared(entries []lock.Entry, inUse []config.Reference) (spared []digest.Digest) {
	for _, entry := range entries {
		for _, step := range entry.Timeline() {
			spared = append(spared, step.Digest)
		}
	}
	for _, ref := range inUse {
		spared = append(spared, ref.Digest)
	}
	return slices.DeleteFunc(spared, func(d digest.Digest) bool { return d == "" })
}

// Plan reads the repository, and decides what to delete from it.
func (j Job) Plan(ctx context.Context) Job {
	var tags []string
	digests := slices.Concat(j.request.Unfinished, j.request.Spared)
	for _, unwanted := range j.request.Unwanted {
		tags, digests = append(tags, unwanted.Tag), append(digests, unwanted.Digest)
	}
	if len(tags) == 0 {
		return j
	}
	j.request.Contents, j.Err = resolve.ReadContents(ctx, j.reader, tags, digests)
	if j.Err != nil {
		return j
	}
	j.Deletion = plan.Prune(j.request)
	j.Gone = map[string]bool{}
	for _, tag := range j.Deletion.Tags {
		j.Gone[tag.Tag] = true
	}
	j.request.Contents = resolve.Contents{}
	return j
}

// Begun gives the entries that must be in the lock before anything is deleted.
func Begun(stale []resolve.Stale, jobs []Job) map[string]lock.Entry {
	entries, noted := map[string]lock.Entry{}, map[string]bool{}
	for _, s := range stale {
		repository, _ := config.SplitName(s.Name)
		// One name of each repository has all of its manifests.
		for _, job := range jobs {
			if len(job.unwanted[s.Name]) > 0 && !noted[repository] {
				s.Entry.Pruning = slices.Concat(s.Entry.Pruning, job.Deletion.Manifests)
			}
		}
		noted[repository] = noted[repository] || len(s.Entry.Pruning) > 0
		s.Entry.Pruning = filter.SortedSet(s.Entry.Pruning)
		entries[s.Name] = s.Entry
	}
	return entries
}

// Tag is a tag that was deleted or would be, or else is left.
type Tag struct {
	Ref     config.Reference
	Digest  digest.Digest
	Deleted bool
}

// Result is what became of one stale name, on all mirrors.
type Result struct {
	Tags    []Tag
	Notes   []string
	Changed bool
	// Entry is what the lock should say from now on. It is zero if the name is done with.
	Entry lock.Entry
	Err   error
}

// ResultOf gathers a name's part of the jobs.
func ResultOf(s resolve.Stale, jobs []Job) (r Result) {
	// An entry stays in the lock while a mirror has one of its tags.
	settled, left := map[digest.Digest]bool{}, map[digest.Digest]bool{}
	for _, job := range jobs {
		unwanted, found := job.unwanted[s.Name]
		if !found {
			continue
		}
		r.Err = errors.Join(r.Err, job.Err)
		r.Notes = append(r.Notes, job.Notes...)
		if job.inUse[s.Name] {
			r.Notes = append(r.Notes, "What the keep list names is spared.")
		}
		for _, u := range unwanted {
			tag := Tag{Ref: job.request.Repository, Digest: u.Digest, Deleted: job.Gone[u.Tag]}
			tag.Ref.Tag = u.Tag
			settled[u.Digest] = true
			if slices.Contains(job.Deletion.Foreign, u.Tag) {
				r.Notes = append(r.Notes,
					fmt.Sprintf("%s is left, because somebody else has moved it or it is its own source.", tag.Ref))
			} else if slices.ContainsFunc(job.Deletion.Tags, func(t plan.Untag) bool { return t.Tag == u.Tag }) {
				r.Tags = append(r.Tags, tag)
				r.Changed = r.Changed || tag.Deleted
				left[u.Digest] = left[u.Digest] || !tag.Deleted
			}
		}
	}
	if s.Dropped && s.Entry.InPlace {
		r.Notes = append(r.Notes, s.Name+" is left, because it is its own source.")
	}
	r.Entry = s.Entry
	r.Entry.Pruning = nil
	r.Entry.Expired = slices.DeleteFunc(slices.Clone(s.Entry.Expired), func(d digest.Digest) bool {
		return settled[d] && !left[d]
	})
	isOpen := func(step lock.Entry) bool { return !settled[step.Digest] || left[step.Digest] }
	if s.Dropped && len(r.Entry.Expired) == 0 && !slices.ContainsFunc(s.Entry.Timeline(), isOpen) {
		r.Entry = lock.Entry{}
	}
	return r
}
