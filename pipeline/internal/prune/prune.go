// Package prune turns the lock's stale names into one job for each repository of each
// mirror, and the jobs' results back into each name's. It reads; apply does the deleting.
package prune

import (
	"context"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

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
	Err      error

	reader  store.Reader
	request plan.PruneRequest
	// unwanted has the tags of each stale name, and inUse the names of which something is spared.
	unwanted map[string][]plan.Unwanted
	inUse    map[string]bool
	// gone has the tags that were deleted, or before Done those that would be.
	gone  map[string]bool
	notes []string
}

// Jobs contacts nobody. entries are all of the lock's.
func Jobs(
	entries map[string]lock.Entry, stale []resolve.Stale, inUse []config.Reference, mirrors []resolve.Mirror,
) (jobs []Job) {
	staying, byRepository := maps.Clone(entries), map[string][]resolve.Stale{}
	for _, s := range stale {
		repository, _ := config.SplitName(s.Name)
		byRepository[repository], staying[s.Name] = append(byRepository[repository], s), s.Entry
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
			job.Mirror, job.request.Repository = i, mirror.Address.At(repository)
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
	j.Deletion, j.gone = plan.Prune(j.request), map[string]bool{}
	for _, tag := range j.Deletion.Tags {
		j.gone[tag.Tag] = true
	}
	j.request.Contents = resolve.Contents{}
	return j
}

// Done is the job with what came of its deletion.
func (j Job) Done(gone map[string]bool, notes []string, err error) Job {
	j.gone, j.notes, j.Err = gone, notes, err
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
		slices.Sort(s.Entry.Pruning)
		s.Entry.Pruning = slices.Compact(s.Entry.Pruning)
		entries[s.Name] = s.Entry
	}
	return entries
}
