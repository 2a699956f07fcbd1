package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// batches sorts the images by digest and groups those that are signed together, with each digest in one batch.
// They stay small because some registries soon remove manifests that have no tag.
func batches[T any](images []T, digestOf func(T) digest.Digest) (all [][]T) {
	const size = 32
	slices.SortStableFunc(images, func(a, b T) int { return cmp.Compare(digestOf(a), digestOf(b)) })
	for i, image := range images {
		continues := i > 0 && digestOf(image) != "" && digestOf(image) == digestOf(images[i-1])
		if i == 0 || len(all[len(all)-1]) >= size && !continues {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], image)
	}
	return all
}

// flight is one image on its way through a publish.
type flight struct {
	task      *run.Task
	source    resolve.Image
	delivered *delivered
	// batch is nil for an image that is not signed.
	batch *batch
}

// batch is the images that are signed together. The last of them to be delivered finishes all.
type batch struct {
	flights   []*flight
	delivered atomic.Int64
}

func (f *flight) sourceDigest() digest.Digest { return f.source.Entry.SourceDigest }

func (f *flight) sourceHost() string { return f.task.Target.Source.Host }

// schedule works on all repository groups at once, under one limit. An unsigned image goes to its end alone. Signed
// ones wait for their batch, which has images of one source host only, so that none waits for another's host.
func (r *command) schedule(
	ctx context.Context, tasks []*run.Task, restorer restorer,
	resolveImage func(context.Context, *run.Task) (resolve.Image, error),
	deliverImage func(context.Context, *run.Task, resolve.Image) *delivered,
) {
	resolveOne := func(f *flight) {
		source, err := run.UnlessStopped(ctx, func() (resolve.Image, error) { return resolveImage(ctx, f.task) })
		f.source = source
		if err != nil {
			f.task.End(ctx, run.Outcome{}, err)
		}
	}
	deliverOne := func(f *flight) {
		switch {
		case f.task.Ended():
		case ctx.Err() != nil:
			f.task.End(ctx, run.Outcome{}, ctx.Err())
		default:
			f.delivered = deliverImage(ctx, f.task, f.source)
		}
	}
	finishAll := func(flights ...*flight) {
		var all []*delivered
		for _, f := range flights {
			if f.delivered != nil {
				all = append(all, f.delivered)
			}
			*f = flight{} // a long run keeps only the results
		}
		restorer.finish(ctx, all)
	}

	hostOf := func(group []*flight) string { return group[0].sourceHost() }
	sched.Jobs(r.Jobs, r.groups(tasks), hostOf, func(_ int, group []*flight) {
		host := hostOf(group)
		if r.Config.Signing == nil {
			sched.Spread(r.Jobs, host, group, func(f *flight) {
				resolveOne(f)
				deliverOne(f)
				finishAll(f)
			})
			return
		}
		sched.Spread(r.Jobs, host, group, resolveOne)
		for _, flights := range batches(group, (*flight).sourceDigest) {
			shared := &batch{flights: flights}
			for _, f := range flights {
				f.batch = shared
			}
		}
		sched.Spread(r.Jobs, host, group, func(f *flight) {
			deliverOne(f)
			if b := f.batch; b.delivered.Add(1) == int64(len(b.flights)) {
				finishAll(b.flights...)
			}
		})
	})
}

// groups are the repository groups in the order of their names, each split by source host.
func (r *command) groups(tasks []*run.Task) [][]*flight {
	groupOf := resolve.Groups(r.Config)
	flights := make([]*flight, len(tasks))
	for i, t := range tasks {
		flights[i] = &flight{task: t}
	}
	nameOf := func(f *flight) string { return groupOf[f.task.Target.Image] }
	slices.SortStableFunc(flights, func(a, b *flight) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return sched.GroupBy(flights, func(f *flight) [2]string { return [2]string{nameOf(f), f.sourceHost()} })
}
