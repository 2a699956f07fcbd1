package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/plan"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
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
	r, err := newRun(cfg, options, distrust{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	images, notes, err := airgap.Open(ctx, how.From, r.pool, r.resolver())
	if disk, failed := errors.AsType[*layout.TemporaryFileError](err); failed {
		return nil, disk
	}
	if err != nil {
		return nil, &UsageError{err}
	}
	r.notes = append(r.notes, notes...)
	for _, packed := range images {
		r.newTask(packed.Target).title = packed.Name
	}
	signers, err := r.loadSigners(ctx)
	if err != nil {
		return nil, err
	}
	checker := airgap.Checker{Fetcher: r.fetcher, Finder: r.finder}
	if checker.Signers, err = r.archiveSigners(ctx, how.ArchiveKey, signers); err != nil {
		return nil, err
	}
	destinations, err := r.destinations(ctx, signers)
	if err != nil {
		return nil, err
	}

	checked := make([]stage.Summary, len(images))
	sched.Limit(r.options.Jobs, r.tasks, func(i int, t *task) {
		sum, err := unlessStopped(ctx, func() (stage.Summary, error) { return checker.Check(ctx, images[i]) })
		checked[i] = sum
		if err != nil {
			t.end(ctx, outcome{summary: sum}, err)
		}
	})
	r.load(ctx, images, checked, destinations[0], r.restorer(destinations, r.signatures(asVerifiers(signers), false)))
	report, err := r.report(ctx, "import")
	return report, errors.Join(err, r.saveLock(r.entries()))
}

// archiveSigners are who must have signed the archive.
func (r *run) archiveSigners(ctx context.Context, key string, own []attach.Signer) (all []attach.Verifier, err error) {
	switch signing := r.config.Signing; {
	case key != "":
		all = make([]attach.Verifier, 1)
		all[0], err = r.verifier(ctx, config.Trust{Key: key})
	case signing == nil:
		r.notes = append(r.notes, "The archive's signatures are not checked, because no key is given.")
	case signing.PublicKey == "" && signing.Identity == "":
		all = asVerifiers(own)
	default:
		all, err = r.loadVerifiers(ctx)
	}
	// A second key may be newer than the archive.
	if signing := r.config.Signing; key == "" && signing != nil && signing.SecondKey != "" && err == nil {
		all = all[:len(all)-1]
	}
	if len(own) == 0 {
		r.noteLasting("Signatures are copied as they are. They name the first mirror, so podman and CRI-O " +
			"need remapIdentity; a config with signing.key signs the new names.")
	}
	return all, err
}

// load copies every image by digest before it moves any tag, since only copying shows a damaged blob.
func (r *run) load(
	ctx context.Context, images []airgap.Packed, checked []stage.Summary, to *apply.Destination, restorer restorer,
) {
	copied, damaged := make([]*delivered, len(images)), make([]bool, len(images))
	refused := r.anyEnded()
	sched.Limit(r.options.Jobs, r.tasks, func(i int, t *task) {
		delivery, sum := to.Begin(t), checked[i]
		copied[i] = &delivered{task: t, delivery: delivery, summary: sum, entry: images[i].Entry}
		if refused {
			return
		}
		source := resolve.Image{Target: t.target, Entry: images[i].Entry}
		var planned plan.Plan
		var err error
		if source.Tags, err = resolve.LookUpToWrite(ctx, r.resolver().Tags(t.target, to.Mirror())); err == nil {
			// A rollback holds against the archive that it undid.
			source.Tags, copied[i].rest.locked = plan.Following(source, false)
			planned, err = r.planImport(ctx, source, images[i].From, sum.Digest)
		}
		if err == nil {
			err = delivery.Copy(ctx, planned)
		}
		if errors.Is(err, store.ErrCorrupt) {
			damaged[i], err = true, fault.Refusal{Reason: err}
		}
		if err != nil {
			copied[i].fail(ctx, delivery.Written(), err)
			return
		}
		copied[i].tags, copied[i].entry.Digest = planned.Tags, sum.Digest
		copied[i].success.summary = stage.Join(sum, stage.Of(plan.MovedBack(planned.Tags)...))
		copied[i].rest.replicas = restorer.lookUpReplicas(ctx, t.target)
	})
	copied = slices.DeleteFunc(copied, func(d *delivered) bool { return d.task.ended() })
	if refused || slices.Contains(damaged, true) {
		for _, d := range copied {
			d.fail(ctx, d.delivery.Written(), fault.Refuse("not imported, because another of the images cannot be"))
		}
		return
	}
	for _, batch := range batches(copied, func(d *delivered) digest.Digest { return d.summary.Digest }) {
		restorer.finish(ctx, batch)
	}
}

func (r *run) planImport(
	ctx context.Context, source resolve.Image, from store.Reader, checked digest.Digest,
) (none plan.Plan, err error) {
	request := plan.Request{Image: source}
	if canSign(r.config.Signing) {
		request.Signing = r.config.Signing
	}
	if request.Root, err = image.LoadAll(ctx, from, checked.String()); err != nil {
		return none, err
	}
	if request.Carried, err = r.finder.FindAll(ctx, slices.Collect(request.Root.All())); err != nil {
		return none, err
	}
	return planWithHeldTags(ctx, request)
}
