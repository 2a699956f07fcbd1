package prune

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
)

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
		r.Err, r.Notes = errors.Join(r.Err, job.Err), append(r.Notes, job.notes...)
		if job.inUse[s.Name] {
			r.Notes = append(r.Notes, "What the keep list names is spared.")
		}
		for _, u := range unwanted {
			tag := Tag{Ref: job.request.Repository, Digest: u.Digest, Deleted: job.gone[u.Tag]}
			tag.Ref.Tag, settled[u.Digest] = u.Tag, true
			if slices.Contains(job.Deletion.Foreign, u.Tag) {
				r.Notes = append(r.Notes,
					fmt.Sprintf("%s is left, because somebody else has moved it or it is its own source.", tag.Ref))
			} else if slices.ContainsFunc(job.Deletion.Tags, func(t plan.Untag) bool { return t.Tag == u.Tag }) {
				r.Tags, r.Changed = append(r.Tags, tag), r.Changed || tag.Deleted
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
