package pipeline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/atomicfile"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/pack"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/together"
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
	// UpstreamNames names a node's images as their sources. A layout has no address, so there it always holds.
	UpstreamNames bool
	// PerImage writes one file for each name, as kubespray's download cache has them.
	PerImage bool
}

// Export packs the mirror's images. If any is missing, it writes nothing.
func Export(ctx context.Context, cfg *config.Config, options Options, how ExportOptions) (*Report, error) {
	switch {
	case how.Platform == platforms.Platform{} && (how.PerImage || how.UpstreamNames):
		return nil, usage("--per-image and --upstream-names are for a node's images: add --platform")
	case how.To == "" && how.Stream == nil, how.PerImage && how.Stream != nil:
		return nil, usage("name the archive, or with --per-image the folder, with --to")
	}
	if info, err := os.Stat(how.To); how.Stream == nil && (err == nil && info.IsDir() != how.PerImage || !how.PerImage && os.IsPathSeparator(how.To[len(how.To)-1])) {
		return nil, usage("--to %s: name a file, or with --per-image a folder", how.To)
	}
	r, err := newRun(cfg, options, setting{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	jobs, err := r.choose(ctx, true)
	if err != nil {
		return nil, err
	}
	// An import would refuse what is not signed, and by then it is behind the gap.
	if how.Platform == (platforms.Platform{}) {
		r.loadVerifiersIfAny(ctx, "The export does not check signatures")
	}
	e := &export{run: r, ExportOptions: how, archives: map[string]*pack.Archive{}, packed: lock.New()}
	r.each(ctx, jobs, e.collect)
	if slices.ContainsFunc(r.jobs, func(j *job) bool { return j.over }) {
		r.notes = append(r.notes, "Nothing was written, because an archive holds all of its images or none.")
	} else if err := e.write(ctx); err != nil {
		return nil, fmt.Errorf("exporting: %w", err)
	} else if how.Stream == nil {
		r.notes = append(r.notes, "Wrote "+how.To+".")
	}
	r.finish(ctx, jobs, func(*job, context.Context) error { return nil })
	return r.report(ctx, "export")
}

type export struct {
	*run
	ExportOptions
	// archives are by file name, or one under "".
	archives map[string]*pack.Archive
	packed   *lock.File
}

var cacheFileName = strings.NewReplacer("/", "_", ":", "_")

func (e *export) archiveFor(name string) *pack.Archive {
	var file string
	if e.PerImage {
		file = cacheFileName.Replace(name) + ".tar"
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.archives[file] == nil {
		e.archives[file] = pack.New(e.Platform.String())
	}
	return e.archives[file]
}

func (e *export) collect(j *job, ctx context.Context) error {
	j.result.Source = j.names[0].shown
	if err := j.checkTags(ctx); err != nil {
		return err
	}
	if err := j.verdict(); err != nil {
		return err
	}
	j.step("reading manifests")
	add := e.addWhole
	if e.Platform != (platforms.Platform{}) {
		add = e.addPlatform
	}
	for i, n := range j.names {
		root, err := image.Load(ctx, n.reader, n.held.String())
		if err == nil {
			j.result.Names[i].Reference, err = add(ctx, j, n, root)
		}
		if errors.Is(err, store.ErrNotFound) {
			j.foundNext("Run `fixarch publish --recheck`.", finding.MissingContent, "%v", err)
			return errFaulty
		}
		if err != nil {
			return err
		}
	}
	j.result.Names = slices.Compact(j.result.Names)
	return j.verdict()
}

func (e *export) addPlatform(ctx context.Context, j *job, n *name, root *image.Node) (name string, err error) {
	if name = n.ref.String(); e.UpstreamNames || n.ref.Host == "" {
		name = j.upstreamName(n)
	}
	if j.Source.Tag == "" && j.Source.Digest != "" {
		j.note("An archive names images by tag, so a node that asks for this one by digest will not find it.")
	}
	leaf := pickPlatform(root, e.Platform)
	if leaf != nil {
		if err = leaf.Read(ctx); err == nil {
			err = j.requireBlobs(ctx, leaf)
		}
		if err == nil {
			err = leaf.ReadConfig(ctx)
		}
	}
	switch {
	case err != nil:
		return name, err
	case leaf == nil || leaf.Kind != image.Image || !serves(leaf.Platform(), e.Platform):
		j.found(finding.MissingPlatform, e.Platform.String(), "%s has no %s", n.ref, e.Platform)
		return name, errFaulty
	case !serves(leaf.Config.Platform, e.Platform): // runtimes take an archive's platform from the config
		j.found(finding.ConfigMismatch, e.Platform.String(), "the config of %s says %s, so a node would not load it as %s", n.ref, leaf.Config.Platform, e.Platform)
		return name, errFaulty
	}
	j.result.Platforms, j.result.Digest = []Platform{{Platform: e.Platform.String(), Digest: leaf.Digest}}, leaf.Digest
	e.archiveFor(name).Add(name, leaf, j.mover.Downloading)
	return name, nil
}

func (e *export) addWhole(ctx context.Context, j *job, n *name, root *image.Node) (string, error) {
	if err := j.readWhole(ctx, root); err != nil {
		return n.text, err
	}
	if err := j.verifySignatures(ctx, root, []*name{n}); err != nil {
		return n.text, err
	}
	found, err := j.attachmentsOf(ctx, slices.Collect(root.All()))
	if err != nil {
		return n.text, err
	}
	archive, referrers := e.archiveFor(n.text), map[string][]*image.Node{}
	repository, _ := config.SplitName(n.text)
	archive.Add(n.text, root, j.mover.Downloading)
	for _, a := range slices.Concat(slices.Collect(maps.Values(found))...) {
		if tag := repository + ":" + a.Tag(); a.Ending != "" {
			archive.Add(tag, a.Node, j.mover.Downloading)
		} else {
			referrers[tag] = append(referrers[tag], a.Node)
		}
	}
	for tag, nodes := range referrers {
		archive.Add(tag, attach.ReferrersNode(nodes), j.mover.Downloading)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if entry, locked := e.lock.Names[n.text]; locked {
		e.packed.Names[n.text] = entry
	}
	return n.text, nil
}

// readWhole reads a tree's manifests, sees that its blobs are there, and shows its platforms.
func (j *job) readWhole(ctx context.Context, root *image.Node) error {
	if err := root.ReadAll(ctx); err != nil {
		return err
	}
	if err := together.Each(root.Leaves(), func(_ int, leaf *image.Node) error { return j.requireBlobs(ctx, leaf) }); err != nil {
		return err
	}
	if err := root.ReadConfig(ctx); err != nil {
		return err
	}
	j.result.Platforms = []Platform{}
	for _, leaf := range imagesOf(root) {
		j.result.Platforms = append(j.result.Platforms, Platform{Platform: leaf.Platform().String(), Digest: leaf.Digest})
	}
	return nil
}

func (j *job) requireBlobs(ctx context.Context, leaf *image.Node) error {
	return together.Each(leaf.Blobs(), func(_ int, blob ocispec.Descriptor) error { return j.mover.Require(ctx, leaf.From, blob) })
}

func (e *export) write(ctx context.Context) error {
	fill := func(archive *pack.Archive) func(io.Writer) error {
		return func(out io.Writer) error {
			buffered := bufio.NewWriterSize(out, 1<<20)
			if err := archive.Write(ctx, buffered, e.spool); err != nil {
				return err
			}
			return buffered.Flush()
		}
	}
	if e.PerImage {
		return e.writeEach(fill)
	}
	archive := e.archiveFor("")
	if archive.Lock = e.packed.Bytes(); e.Stream != nil {
		return fill(archive)(e.Stream)
	}
	if err := os.MkdirAll(filepath.Dir(e.To), 0o777); err != nil { //nolint:gosec // umask decides
		return err
	}
	return atomicfile.Write(e.To, fill(archive))
}

// writeEach moves the files into place only once all are whole: kubespray trusts any file that it finds.
func (e *export) writeEach(fill func(*pack.Archive) func(io.Writer) error) error {
	if err := os.MkdirAll(e.To, 0o777); err != nil { //nolint:gosec // umask decides
		return fmt.Errorf("%w; with --per-image, --to is a folder", err)
	}
	staging, err := os.MkdirTemp(e.To, ".fixarch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for file, archive := range e.archives {
		if err := atomicfile.Write(filepath.Join(staging, file), fill(archive)); err != nil {
			return err
		}
	}
	for file := range e.archives {
		if err := os.Rename(filepath.Join(staging, file), filepath.Join(e.To, file)); err != nil {
			return err
		}
	}
	return nil
}
