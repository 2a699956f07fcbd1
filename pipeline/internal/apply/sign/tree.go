package sign

import (
	"cmp"
	"context"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Attach adds what a batch wants on a tree's digests. An index comes after its children in jobs, and is signed after
// them, so that its signature stands for theirs. The root's is made meanwhile.
func (a *Attacher) Attach(ctx context.Context, batch *Batch, root digest.Digest, jobs []Job) error {
	// This comes first, since the root holds its lock while it waits, and may itself be attached to a child.
	if err := sched.Each(jobs, func(_ int, job Job) error { return a.copyNested(ctx, batch, job) }); err != nil {
		return err
	}
	isRoot := func(job Job) bool { return job.Subject.Digest == root }
	children := a.startChildren(ctx, batch, filter.Without(jobs, isRoot))
	err := sched.Each(filter.Where(jobs, isRoot), func(_ int, job Job) error {
		job.children = children
		return a.attach(ctx, batch, job)
	})
	return cmp.Or(children.Wait(), err)
}

// startChildren does the platforms side by side, and then each inner index, which may be another image's root.
func (a *Attacher) startChildren(ctx context.Context, batch *Batch, jobs []Job) (children sched.Pending) {
	start := func(job Job, after sched.Pending) sched.Pending {
		return sched.Start(func(nearEnd func()) error {
			if err := after.Wait(); err != nil {
				return err
			}
			job.written = nearEnd
			return cmp.Or(a.attach(ctx, batch, job), context.Cause(ctx))
		})
	}
	isIndex := func(job Job) bool { return image.IsIndex(job.Subject.MediaType) }
	for _, job := range filter.Without(jobs, isIndex) {
		children = append(children, start(job, nil)...)
	}
	for _, job := range filter.Where(jobs, isIndex) {
		children = append(children, start(job, children)...)
	}
	return children
}

// copyNested copies what is attached to a digest's attachments, which is not signed.
func (a *Attacher) copyNested(ctx context.Context, batch *Batch, job Job) error {
	for _, nested := range batch.current(store.In(job.To, job.Subject.Digest)).nested {
		if err := job.Arrival.Wait(); err != nil {
			return err
		}
		copying := Job{Uploader: job.Uploader, To: job.To, Subject: ocispec.Descriptor{Digest: nested}}
		if err := a.attach(ctx, batch, copying); err != nil {
			return err
		}
	}
	return nil
}
