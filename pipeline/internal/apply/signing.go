package apply

import (
	"context"
	"fmt"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Batch is all that some plans for one destination want attached. A digest that several of them share then has its
// .sig written once, and not once for each. Its zero value is ready.
type Batch struct{ wanted sign.Batch }

// Add may have the steps' names signed before the steps are run, so all that must come before them must be done.
func (b *Batch) Add(repository config.Reference, steps []plan.Step) {
	for _, step := range steps {
		for _, a := range step.Attach {
			b.wanted.Add(repository, a.Subject.Digest, a.Wanted)
		}
	}
}

// Sign runs a Sign step that is in the batch.
func (d *Delivery) Sign(ctx context.Context, repository config.Reference, step plan.Step, batch *Batch) error {
	return d.sign(ctx, repository, step, batch, nil)
}

// CopyAndSign runs a Copy step, and then the Sign step of its digest in a batch of its own. The signatures of a new
// tree are made once its blobs are there, while its manifests go up.
func (d *Delivery) CopyAndSign(
	ctx context.Context, repository config.Reference, copying, signing plan.Step,
) (copyErr, signErr error) {
	if err := context.Cause(ctx); err != nil {
		return err, nil
	}
	d.progress.Step("pushing")
	to := d.to.pool.Writer(repository)
	if err := d.uploader.Blobs(ctx, copying.Tree, to); err != nil {
		return err, nil
	}
	var batch Batch
	batch.Add(repository, []plan.Step{signing})
	isAllNew := d.uploader.IsAllNew(copying.Tree, to)
	arrival := d.startManifests(ctx, copying.Tree, to)
	if isAllNew {
		signErr = d.sign(ctx, repository, signing, &batch, arrival)
		return arrival.Wait(), signErr
	}
	if err := arrival.Wait(); err != nil {
		return err, nil
	}
	return nil, d.Sign(ctx, repository, signing, &batch)
}

// startManifests uploads a tree whose blobs are there. An index is near its end once its children are there too.
func (d *Delivery) startManifests(ctx context.Context, root *image.Node, to store.Writer) sched.Pending {
	writers := []store.Writer{to}
	return sched.Start(func(nearEnd func()) error {
		if err := d.uploader.Contents(ctx, root, writers); err != nil {
			return err
		}
		if root.Kind == image.Index {
			nearEnd()
		}
		return d.uploader.Tree(ctx, root, writers)
	})
}

// sign runs a Sign step. arrival is nil if the tree is there.
func (d *Delivery) sign(
	ctx context.Context, repository config.Reference, step plan.Step, batch *Batch, arrival sched.Pending,
) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	d.progress.Step("signing")
	uploader := d.uploader
	uploader.Wrote = d.wrote
	jobs := filter.Map(step.Attach, func(a plan.Attachment) sign.Job {
		return sign.Job{
			Uploader: uploader, To: d.to.pool.Writer(repository), Subject: a.Subject,
			Own: a.Own, Also: a.Also, Arrival: arrival,
		}
	})
	if err := d.to.attacher.Attach(ctx, &batch.wanted, step.Digest, jobs); err != nil {
		return fmt.Errorf("storing signatures: %w", err)
	}
	return context.Cause(ctx)
}
