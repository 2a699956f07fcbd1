package sign

import (
	"cmp"
	"context"
	"sync"
	"time"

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
	under := filter.Without(jobs, isRoot)
	var first children
	first.unwritten.Add(len(under))
	for i := range under {
		under[i].written = sync.OnceFunc(first.unwritten.Done)
	}
	first.signed = sync.OnceValue(func() error { return a.attachChildren(ctx, batch, under) })
	return sched.All(first.signed, func() error {
		return sched.Each(filter.Where(jobs, isRoot), func(_ int, job Job) error {
			job.children = &first
			return a.attach(ctx, batch, job)
		})
	})
}

// attachChildren does the platforms side by side, and then each inner index, which may be another image's root.
func (a *Attacher) attachChildren(ctx context.Context, batch *Batch, jobs []Job) error {
	isIndex := func(job Job) bool { return image.IsIndex(job.Subject.MediaType) }
	err := sched.Each(filter.Without(jobs, isIndex), func(_ int, job Job) error {
		defer job.written()
		return a.attach(ctx, batch, job)
	})
	for _, job := range filter.Where(jobs, isIndex) {
		if err == nil {
			err = a.attach(ctx, batch, job)
		}
		job.written()
	}
	return cmp.Or(err, context.Cause(ctx))
}

// copyNested copies what is attached to a digest's attachments, which is not signed.
func (a *Attacher) copyNested(ctx context.Context, batch *Batch, job Job) error {
	for _, nested := range batch.current(store.In(job.To, job.Subject.Digest)).nested {
		if err := job.arrived(); err != nil {
			return err
		}
		copying := Job{Uploader: job.Uploader, To: job.To, Subject: ocispec.Descriptor{Digest: nested}}
		if err := a.attach(ctx, batch, copying); err != nil {
			return err
		}
	}
	return nil
}

// children are the jobs under a root, which are signed before it.
type children struct {
	// unwritten counts those that may yet write a .sig for the first time.
	unwritten sync.WaitGroup
	// signed returns once all have ended.
	signed func() error
}

// thenLook returns once the children are signed, with a look that has only just been taken. That look goes beside the
// children's last ones, which saves a round trip. It is repeated if they end much later, since another publisher may
// have written meanwhile.
func (c *children) thenLook(look func() (digest.Digest, error)) (digest.Digest, error) {
	c.unwritten.Wait()
	asked := time.Now()
	latest, lookErr := look()
	answered := time.Now()
	if err := c.signed(); err != nil {
		return "", err
	}
	// Half of the look's own time is half a round trip, unless it was queued or tried again. So that has a bound.
	const maxAge = 25 * time.Millisecond
	if time.Since(answered) > min(answered.Sub(asked)/2, maxAge) {
		return look()
	}
	return latest, lookErr
}
