package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/apply"
	"github.com/fixarch/fixarch/pipeline/internal/check"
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
	images, notes, err := r.openArchive(ctx, how.From)
	if err != nil {
		return nil, err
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
	i := importer{command: r, images: map[*run.Task]checkedImage{}}
	i.signatures = r.Signatures(run.AsVerifiers(signers), false)
	if !run.CanSign(cfg.Signing) {
		i.signatures.Signing = nil
	}
	for at, t := range r.Tasks {
		i.images[t] = checkedImage{images[at], checked[at]}
	}
	i.load(ctx, destinations)
	report, err := r.report(ctx, "import")
	return report, errors.Join(err, r.SaveLock(r.Entries()))
}

func (r *command) openArchive(ctx context.Context, file string) ([]airgap.Packed, []string, error) {
	images, notes, err := airgap.Open(ctx, file, r.Pool, r.Resolver())
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if disk, failed := errors.AsType[*layout.TemporaryFileError](err); failed {
		return nil, nil, disk
	}
	if err != nil {
		return nil, nil, &UsageError{Err: err}
	}
	return images, notes, nil
}

type importer struct {
	*command
	signatures check.Signatures
	images     map[*run.Task]checkedImage
	// contents has each tree with its attachments, which the many tags of one digest share.
	contents sched.Once[store.Place, plan.Content]
}

type checkedImage struct {
	airgap.Packed
	summary stage.Summary
}

func (i *importer) load(ctx context.Context, destinations []*apply.Destination) {
	if !i.AnyEnded() {
		i.Sync(ctx, i.Tasks, run.Sync{
			Resolve: i.resolve, Want: i.want, AllOrNone: true,
			Destinations: destinations, Verifiers: i.signatures.Verifiers,
		})
		return
	}
	for _, t := range i.Tasks {
		if !t.Ended() {
			t.End(ctx, run.Outcome{Summary: i.images[t].summary}, run.ErrAnotherImage)
		}
	}
}

func (i *importer) resolve(_ context.Context, j *run.Job) (source resolve.Image, err error) {
	packed := i.images[j.Task]
	source = resolve.Image{Target: j.Target, Entry: packed.Entry}
	source.Entry.Digest = packed.summary.Digest
	if packed.Entry.Settings == "" && !i.Config.Imported { // the export had no lock, and ours may know more
		source.Entry.Source = ""
	}
	source.Tags, err = j.LookUp()
	return source, err
}

// want lets a rollback hold against the archive that it undid.
func (i *importer) want(ctx context.Context, j *run.Job, source resolve.Image) (run.Goal, error) {
	packed := i.images[j.Task]
	goal, err := advance(ctx, i.Config, i.signatures, source, source.Entry, false)
	goal.Failure = packed.summary
	if err != nil {
		return goal, err
	}
	movedBack := plan.MovedBack(source.Tags, goal.Names)
	goal.Success.Summary = stage.Join(packed.summary, goal.Success.Summary, stage.Of(movedBack...))
	root := source.Entry.Digest
	goal.Content, err = i.contents.Do(ctx, store.In(packed.From, root), func() (c plan.Content, err error) {
		if c.Root, err = image.LoadAll(ctx, packed.From, root.String()); err != nil {
			return c, err
		}
		c.Root = c.Root.WithForeignLayers(packed.Entry.ForeignLayers)
		c.Carried, err = i.Finder.FindAll(ctx, slices.Collect(c.Root.All()))
		return c, err
	})
	if err != nil {
		return goal, err
	}
	goal.Content.Original, err = i.original(ctx, packed.Packed)
	return goal, err
}

func (i *importer) original(ctx context.Context, packed airgap.Packed) (*plan.Content, error) {
	root, err := packed.Original(ctx)
	if root == nil {
		return nil, err
	}
	carried, err := i.Finder.FindAll(ctx, slices.Collect(root.All()))
	return &plan.Content{Root: root, Carried: carried}, err
}
