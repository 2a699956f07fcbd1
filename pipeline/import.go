package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// ImportOptions say what Import loads.
type ImportOptions struct {
	// From is the archive's path, or "-".
	From string
	// ArchiveKey is the public key that signed the archive, where that is not the config's.
	ArchiveKey string
}

// Import loads what Export wrote into the config's mirror, with digests
// unchanged. It checks the archive's signatures first and signs for the new
// names, as far as the config has keys. A fault in the archive moves no tag.
func Import(ctx context.Context, cfg *config.Config, options Options, how ImportOptions) (*Report, error) {
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	images, notes, err := airgap.Open(ctx, how.From, r.Pool, r.Resolver())
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if disk, failed := errors.AsType[*layout.TemporaryFileError](err); failed {
		return nil, disk
	}
	if err != nil {
		return nil, &UsageError{Err: err}
	}
	r.Notes = append(r.Notes, notes...)
	for _, packed := range images {
		r.NewTask(packed.Target).Title = packed.Name
	}
	signers, err := r.LoadSigners(ctx)
	if err != nil {
		return nil, err
	}
	checker := airgap.Checker{Fetcher: r.Fetcher, Finder: r.Finder}
	if checker.Signers, err = r.ArchiveSigners(ctx, how.ArchiveKey, signers); err != nil {
		return nil, err
	}
	destinations, err := r.Destinations(ctx, signers)
	if err != nil {
		return nil, err
	}

	checked := make([]stage.Summary, len(images))
	sched.Jobs(r.Jobs, r.Tasks, nil, func(i int, t *run.Task) {
		sum, err := run.UnlessStopped(ctx, func() (stage.Summary, error) { return checker.Check(ctx, images[i]) })
		checked[i] = sum
		if err != nil {
			t.End(ctx, run.Outcome{Summary: sum}, err)
		}
	})
	restorer := r.restorer(destinations, r.Signatures(run.AsVerifiers(signers), false))
	r.load(ctx, images, checked, destinations[0], restorer)
	report, err := r.report(ctx, "import")
	return report, errors.Join(err, r.SaveLock(r.Entries()))
}

// load copies every image by digest before it moves any tag, since only copying shows a damaged blob.
func (r *command) load(
	ctx context.Context, images []airgap.Packed, checked []stage.Summary, to *apply.Destination, restorer restorer,
) {
	copied, damaged := make([]*delivered, len(images)), make([]bool, len(images))
	refused := r.AnyEnded()
	sched.Jobs(r.Jobs, r.Tasks, nil, func(i int, t *run.Task) {
		delivery := to.Begin(t)
		copied[i] = &delivered{task: t, delivery: delivery, summary: checked[i], entry: images[i].Entry}
		if refused {
			return
		}
		err := r.copyPacked(ctx, images[i], to.Mirror(), copied[i])
		if errors.Is(err, store.ErrCorrupt) {
			damaged[i] = true
			err = fault.Refusal{Reason: err}
		}
		if err != nil {
			copied[i].fail(ctx, delivery.Written(), err)
			return
		}
		copied[i].rest.replicas = restorer.lookUpReplicas(ctx, t.Target)
	})
	copied = slices.DeleteFunc(copied, func(d *delivered) bool { return d.task.Ended() })
	if refused || slices.Contains(damaged, true) {
		for _, d := range copied {
			d.fail(ctx, d.delivery.Written(), fault.Refuse("not imported, because another of the images cannot be"))
		}
		return
	}
	all := batches(copied, func(d *delivered) digest.Digest { return d.summary.Digest })
	sched.Jobs(r.Jobs, all, nil, func(_ int, batch []*delivered) { restorer.finish(ctx, batch) })
}

// copyPacked puts one image on the first mirror by digest, and fills in what the delivery is to sign and tag.
func (r *command) copyPacked(ctx context.Context, packed airgap.Packed, to resolve.Mirror, d *delivered) (err error) {
	source := resolve.Image{Target: d.task.Target, Entry: packed.Entry}
	if source.Tags, err = resolve.LookUpToWrite(ctx, r.Resolver().Tags(source.Target, to)); err != nil {
		return err
	}
	// A rollback holds against the archive that it undid.
	source.Tags, d.rest.locked = plan.Following(source, false)
	request := plan.Request{Image: source}
	if run.CanSign(r.Config.Signing) {
		request.Signing = r.Config.Signing
	}
	if request.Root, err = image.LoadAll(ctx, packed.From, d.summary.Digest.String()); err != nil {
		return err
	}
	if request.Carried, err = r.Finder.FindAll(ctx, slices.Collect(request.Root.All())); err != nil {
		return err
	}
	planned, err := planWithHeldTags(ctx, request)
	if err != nil {
		return err
	}
	d.tags = planned.Tags
	d.entry.Digest = d.summary.Digest
	d.success.Summary = stage.Join(d.summary, stage.Of(plan.MovedBack(planned.Tags)...))
	return d.delivery.Copy(ctx, planned)
}
