package sign

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// AttachTree does the children's jobs first, so that the root's signature stands for theirs. The root's is made
// meanwhile.
func (a *Attacher) AttachTree(ctx context.Context, batch *Batch, root digest.Digest, jobs []Job) error {
	isRoot := func(job Job) bool { return job.Subject.Digest == root }
	under := filter.Without(jobs, isRoot)
	var first children
	first.unwritten.Add(len(under))
	first.signed = sync.OnceValue(func() error {
		err := sched.Each(under, func(_ int, job Job) error {
			job.written = sync.OnceFunc(first.unwritten.Done)
			defer job.written()
			return a.Attach(ctx, batch, job)
		})
		return cmp.Or(err, context.Cause(ctx))
	})
	return sched.All(first.signed, func() error {
		return sched.Each(filter.Where(jobs, isRoot), func(_ int, job Job) error {
			job.children = &first
			return a.Attach(ctx, batch, job)
		})
	})
}

// children are the jobs that a root's waits for.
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
	if time.Since(answered) > answered.Sub(asked)/2 {
		return look()
	}
	return latest, lookErr
}
