package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// This file decides when each image of a publish is worked on.

// jobs has a place for each image that may be at work. Those that wait for a stalled host keep no other host's out.
func (r *run) jobs() *sched.Room { return sched.NewRoom(int64(r.options.Jobs), r.pool.Stalled) }

// batches groups the images that are signed together, and keeps those of one digest in one batch.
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
	task      *task
	source    resolve.Image
	delivered *delivered
}

func (f *flight) sourceDigest() digest.Digest { return f.source.Entry.SourceDigest }

func (f *flight) sourceHost() string { return f.task.sourceHost() }

// schedule works on all repository groups at once, under one limit. An unsigned image goes to its end alone. Signed
// ones wait for their batch, which has images of one source host only, so that none waits for another's host.
func (r *run) schedule(
	ctx context.Context, tasks []*task, restorer restorer,
	resolveImage func(context.Context, *task) (resolve.Image, error),
	deliverImage func(context.Context, *task, resolve.Image) *delivered,
) {
	resolveOne := func(f *flight) {
		source, err := unlessStopped(ctx, func() (resolve.Image, error) { return resolveImage(ctx, f.task) })
		f.source = source
		if err != nil {
			f.task.end(ctx, outcome{}, err)
		}
	}
	deliverOne := func(f *flight) {
		switch {
		case f.task.ended():
		case ctx.Err() != nil:
			f.task.end(ctx, outcome{}, ctx.Err())
		default:
			f.delivered = deliverImage(ctx, f.task, f.source)
		}
	}
	finishAll := func(flights ...*flight) {
		var batch []*delivered
		for _, f := range flights {
			if f.delivered != nil {
				batch = append(batch, f.delivered)
			}
			*f = flight{} // a long run keeps only the results
		}
		restorer.finish(ctx, batch)
	}

	working, hostOf := r.jobs(), (*flight).sourceHost
	sched.Start(r.jobs(), r.groups(tasks), func(group []*flight) string { return hostOf(group[0]) },
		func(group []*flight) {
			if r.config.Signing == nil {
				sched.Start(working, group, hostOf, func(f *flight) {
					resolveOne(f)
					deliverOne(f)
					finishAll(f)
				})()
				return
			}
			sched.Start(working, group, hostOf, resolveOne)()
			var finished sync.WaitGroup
			for _, batch := range batches(group, (*flight).sourceDigest) {
				wait := sched.Start(working, batch, hostOf, deliverOne)
				finished.Go(func() {
					wait()
					finishAll(batch...)
				})
			}
			finished.Wait()
		})()
}

// groups are the repository groups in the order of their names, each split by source host.
func (r *run) groups(tasks []*task) [][]*flight {
	groupOf := resolve.Groups(r.config)
	flights := make([]*flight, len(tasks))
	for i, t := range tasks {
		flights[i] = &flight{task: t}
	}
	nameOf := func(f *flight) string { return groupOf[f.task.target.Image] }
	slices.SortStableFunc(flights, func(a, b *flight) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return sched.GroupBy(flights, func(f *flight) [2]string { return [2]string{nameOf(f), f.sourceHost()} })
}
