// Package patch repairs one platform of an image without a Dockerfile. It swaps the
// image's base layers for another platform's, and adds one layer of files. It keeps
// what it makes in a folder, and writes to no registry.
package patch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/image/assemble"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/platforms"
)

// Patcher patches one platform.
type Patcher struct {
	// Settings have their placeholders filled in for the Platform.
	Settings *config.Patch
	Platform platforms.Platform
	Paths    portable.Paths
	// Inputs and Sibling are for the record.
	Inputs  digest.Digest
	Sibling string
	// Earlier is what the lock says, or nil. The images that it used are used again, unless Refresh is set.
	Earlier *lock.Patch
	Refresh bool

	// Dir must last for as long as the result is in use.
	Dir      string
	Fetcher  *blob.Fetcher
	Progress stage.Progress
	Network  build.Network
}

// Draft is a patch with all that needs no builder done.
type Draft struct {
	patcher Patcher
	// image has its new base and platform.
	image   *image.Node
	blobs   *blobs
	record  lock.Patch
	changes []change
}

// Draft starts on an image whose config has been read. A patch that does not fit it gives a fault.Refusal.
func (p Patcher) Draft(ctx context.Context, n *image.Node) (_ *Draft, err error) {
	if len(n.Config.RootFS.DiffIDs) != len(n.Layers) {
		return nil, fault.Refuse("its config does not list one diff ID for each layer, which no patch repairs")
	}
	d := &Draft{blobs: newBlobs(n, p.Dir), record: lock.Patch{Inputs: p.Inputs, From: n.Digest, Sibling: p.Sibling}}
	// Only the finished layer outlasts the patch.
	if p.Dir, err = os.MkdirTemp(p.Dir, "files-"); err != nil {
		return nil, err
	}
	if p.Settings.Base != nil {
		if n, d.record.Base, err = p.swapBase(ctx, n, d.blobs); err != nil {
			return nil, err
		}
	}
	if n, err = assemble.Config(n, assemble.Change{Platform: &p.Platform}); err != nil {
		return nil, err
	}
	d.patcher = p
	d.image = new(*n)
	d.image.From = d.blobs
	d.changes, err = p.changes(ctx, d.image)
	return d, err
}

// NeedsBuilder reports whether Build must come before Finish.
func (d *Draft) NeedsBuilder() bool {
	return slices.ContainsFunc(d.changes, func(c change) bool { return c.plan != nil })
}

// Record says what has been changed so far, and what is planned.
func (d *Draft) Record() *lock.Patch {
	record := d.record
	for _, c := range d.changes {
		c.record.Digest = c.digest
		record.Files = append(record.Files, c.record)
	}
	return &record
}

// Finish gives the patched image. It has yet to be judged, and its layers may be of mixed media-type formats.
func (d *Draft) Finish(ctx context.Context, compress Compressor) (*image.Node, error) {
	if len(d.changes) == 0 {
		return assemble.MarkPatched(d.image, d.record.From)
	}
	var entries []entry
	var paths []string
	for _, c := range d.changes {
		entries = append(entries, c.entries()...)
		paths = append(paths, c.record.Path)
	}
	layer, err := writeLayer(ctx, d.blobs.dir, entries, compress)
	if err != nil {
		return nil, err
	}
	d.record.Layer = layer.Digest
	d.blobs.files[layer.Digest] = layer.file
	n, err := assemble.AddLayer(d.image, layer.Descriptor, layer.diffID, "fixarch patch: "+strings.Join(paths, " "))
	if err != nil {
		return nil, err
	}
	return assemble.MarkPatched(n, d.record.From)
}

// Close deletes the files that Finish reads. The images that it gave stay whole.
func (d *Draft) Close() { _ = os.RemoveAll(d.patcher.Dir) }

// pins are the digests that the images named by tag must have.
func (p Patcher) pins() map[string]digest.Digest {
	if p.Refresh {
		return nil
	}
	return lock.Pins(p.Earlier)
}

// load reads an image that the patch names.
func (p Patcher) load(ctx context.Context, reference string, pin digest.Digest) (*image.Node, error) {
	root, err := build.LoadBase(ctx, p.Network, p.Paths, reference, pin)
	if err != nil && pin != "" {
		return nil, fmt.Errorf("%w; the lock pins %s, so use --refresh if it has been replaced", err, reference)
	}
	return root, err
}

// pick reads the Platform of an image that the patch names.
func (p Patcher) pick(ctx context.Context, root *image.Node, reference string) (*image.Node, error) {
	n := image.Pick(root, p.Platform.Normal())
	if n == nil {
		return nil, fault.Refuse("%s has no %s: name an image that has", reference, p.Platform)
	}
	if err := n.ReadConfig(ctx); err != nil {
		return nil, err
	}
	if n.Kind != image.Image {
		return nil, fault.Refuse("%s is not a container image", reference)
	}
	return n, nil
}
