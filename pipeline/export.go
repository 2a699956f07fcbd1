package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/airgap"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
)

// ExportOptions say what Export writes, and where.
type ExportOptions struct {
	// To is the archive's path, or with PerImage a folder.
	To string
	// Stream, if set, takes the archive in place of To.
	Stream io.Writer
	// Platform makes an archive that a node loads. Zero: the whole mirror, for Import.
	Platform platforms.Platform
	// Platforms adds more to Platform, for one archive that nodes of each kind load.
	Platforms []platforms.Platform
	// UpstreamNames names a node's images as their sources. A layout has no address, so there it always holds.
	UpstreamNames bool
	// PerImage writes one file for each name, as kubespray's download cache has them.
	PerImage bool
	// As names a node's images for another mirror, such as the one that a site is going to have.
	As config.Mirror
	// Since is an earlier archive or lock. The archive is then an update, without the layers that it had.
	Since string
	// Split, if not 0, writes the archive as To.001, To.002 and so on, each of at most this many bytes.
	Split int64
}

func (how ExportOptions) nodePlatforms() (all []platforms.Platform) {
	for _, p := range append([]platforms.Platform{how.Platform}, how.Platforms...) {
		if p != (platforms.Platform{}) && !slices.ContainsFunc(all, p.Is) {
			all = append(all, p)
		}
	}
	return all
}

func (how ExportOptions) forNode() bool { return len(how.nodePlatforms()) > 0 }

func (how ExportOptions) check() error {
	const minSplit = 1000
	switch renamed := how.As != (config.Mirror{}); {
	case !how.forNode() && (how.PerImage || how.UpstreamNames || renamed):
		return run.Usage("--per-image, --upstream-names and --as are for a node's images: add --platform")
	case renamed && how.UpstreamNames:
		return run.Usage("--as and --upstream-names both name the images: choose one")
	case renamed && how.As.Host == "":
		return run.Usage("--as %s: a folder has no address for a node to ask, so name a registry", how.As)
	case how.forNode() && how.Since != "":
		return run.Usage("--since is for import, and a node needs every layer: leave out --since or --platform")
	case how.Split != 0 && (how.PerImage || how.Stream != nil):
		return run.Usage("--split writes files of one archive: name it with --to, and leave out --per-image")
	case how.Split != 0 && how.Split < minSplit:
		return run.Usage("--split: a part must hold at least 1 kB, so give the size a unit, like 700MB")
	case how.To == "" && how.Stream == nil, how.PerImage && how.Stream != nil:
		return run.Usage("name the archive, or with --per-image the folder, with --to")
	case how.Stream != nil:
		return nil
	}
	info, err := os.Stat(how.To)
	if err == nil && info.IsDir() != how.PerImage || !how.PerImage && os.IsPathSeparator(how.To[len(how.To)-1]) {
		return run.Usage("--to %s: name a file, or with --per-image a folder", how.To)
	}
	return nil
}

// Export packs the mirror's images. If any is missing, it writes nothing.
func Export(ctx context.Context, cfg *config.Config, options Options, how ExportOptions) (*Report, error) {
	if err := how.check(); err != nil {
		return nil, err
	}
	r, err := begin(ctx, cfg, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	tasks, err := r.ChooseMirrored(ctx)
	if err != nil {
		return nil, err
	}
	lacksOriginal := func(t *run.Task) bool {
		isUnknown := func(name string) bool { return r.Lock.Names[name].Digest == "" }
		return cfg.KeepsOriginals(t.Target.Image) && slices.ContainsFunc(t.Target.Names, isUnknown)
	}
	if !how.forNode() && slices.ContainsFunc(tasks, lacksOriginal) {
		r.Note("The originals of names that the lock lacks are left out: publish first to have them.")
	}
	base, err := r.baseOfUpdate(ctx, how.Since)
	if err != nil {
		return nil, err
	}
	// An import would refuse what is not signed, and by then it is behind the gap.
	var verifiers []attach.Verifier
	if !how.forNode() {
		verifiers = r.LoadVerifiersIfAny(ctx, "The export does not check signatures")
	}
	export := &airgap.Export{
		Resolver: r.Resolver(), Fetcher: r.Fetcher, Signatures: r.Signatures(verifiers, true),
		Platforms: how.nodePlatforms(), UpstreamNames: how.UpstreamNames, As: how.As, PerImage: how.PerImage,
	}

	collected, described := make([]run.Outcome, len(tasks)), make([][]facts.Image, len(tasks))
	sched.Jobs(r.Jobs, tasks, nil, func(i int, t *run.Task) {
		o, err := run.UnlessStopped(ctx, func() (o run.Outcome, err error) {
			o, described[i], err = r.collect(ctx, t, export)
			return o, err
		})
		collected[i] = o
		if err != nil {
			t.End(ctx, o, err)
		}
	})
	switch {
	case r.AnyEnded():
		r.Note("Nothing was written, because an archive holds all of its images or none.")
	case how.forNode() && len(tasks) > 0 && export.Empty():
		return nil, run.Usage("there are only artifacts to pack, and no node loads those: export without --platform")
	case how.forNode():
		err = r.writeArchive(ctx, export, base, how)
	default:
		if export.Facts, err = r.describeMirror(verifiers, slices.Concat(described...)); err == nil {
			err = r.writeArchive(ctx, export, base, how)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("exporting: %w", err)
	}
	for i, t := range tasks {
		if !t.Ended() {
			t.End(ctx, collected[i], context.Cause(ctx))
		}
	}
	return r.report(ctx, "export")
}

func (r *command) collect(
	ctx context.Context, t *run.Task, export *airgap.Export,
) (run.Outcome, []facts.Image, error) {
	t.Names = t.Names[:len(t.Target.Names)] // replicas play no part
	tags, sum, err := checkTags(ctx, r.Resolver(), t.Target, r.ReadOnlyMirrors()[0])
	if err := cmp.Or(err, fault.IfAny(sum.Findings)); err != nil {
		return run.Outcome{Summary: sum}, nil, err
	}
	names, packed, err := export.Collect(ctx, t.Target.Source, tags, t)
	return run.Outcome{Summary: stage.Join(sum, packed), Archived: names}, airgap.FactsOf(t.Target, tags, r.Paths), err
}

// describeMirror also tells who signs, for the other side to compare.
func (r *command) describeMirror(verifiers []attach.Verifier, images []facts.Image) (*facts.Mirror, error) {
	mirror, err := mirrorFacts(r.Config, verifiers)
	mirror.Images = images
	if signer := mirror.Signing.Signer(); signer != "" {
		r.Note("The archive is signed by %s.", signer)
	}
	return &mirror, err
}

// baseOfUpdate is nil for a whole archive.
func (r *command) baseOfUpdate(ctx context.Context, since string) (*pack.Base, error) {
	if since == "" {
		return nil, nil
	}
	earlier, err := airgap.OpenEarlier(since, r.Pool, resolve.Mirror{Address: r.Config.Mirror, Open: r.Pool.Reader})
	if err != nil {
		return nil, run.Usage("--since %s: %w", since, err)
	}
	base, notes, err := earlier.Base(ctx, r.Finder, r.Jobs)
	r.Notes = append(r.Notes, notes...)
	return &base, err
}

func (r *command) writeArchive(ctx context.Context, export *airgap.Export, base *pack.Base, how ExportOptions) error {
	if base != nil {
		layers, bytes := export.LeaveOut(*base)
		r.Note("This update leaves out %s (%s) that %s had.",
			text.Plural(layers, "layer"), text.Size(bytes), base.Name)
	}
	switch {
	case how.Stream != nil:
		return export.Stream(ctx, r.Spool, how.Stream)
	case how.Split == 0:
		r.Note("Wrote %s.", how.To)
		return export.Write(ctx, r.Spool, how.To)
	}
	paths, err := export.WriteParts(ctx, r.Spool, how.To, how.Split)
	if errors.Is(err, parts.ErrTooMany) {
		return run.Usage("%w: give --split a larger size", err)
	}
	if err != nil {
		return err
	}
	count := len(paths) - 1
	r.Note("Wrote %s from %s on, and their list %s. Carry all of them.",
		text.Plural(count, "part"), paths[0], paths[count])
	return nil
}
