package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/inspect/compare"
	"github.com/fixarch/fixarch/pipeline/internal/run"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Diff is what differs between two locks or two images. Its JSON form is described in docs/reports.md.
type Diff struct {
	Version int    `json:"version"`
	Command string `json:"command"`
	// Kind is locks or images.
	Kind      string        `json:"kind"`
	Old       string        `json:"old"`
	New       string        `json:"new"`
	OldDigest digest.Digest `json:"old-digest,omitempty"`
	NewDigest digest.Digest `json:"new-digest,omitempty"`
	Changed   bool          `json:"changed"`
	// Names are those that differ between two locks, and Unchanged counts the rest.
	Names     []NameDiff `json:"names,omitzero"`
	Unchanged int        `json:"unchanged,omitempty"`
	// Fields are those that differ between two images' indexes.
	Fields    []FieldDiff    `json:"fields,omitempty"`
	Platforms []PlatformDiff `json:"platforms,omitempty"`
	Notes     []string       `json:"notes,omitempty"`
}

// The parts of a Diff of two images. docs/reports.md describes their fields.
type (
	// PlatformDiff is what differs in one platform.
	PlatformDiff = compare.Platform
	// FieldDiff is a value that differs in an index, a manifest or a config.
	FieldDiff = compare.Field
	// LayerDiff is a layer that the two do not share.
	LayerDiff = compare.Layer
	// FileDiff is a path at which the merged file systems differ.
	FileDiff = compare.File
	// FileState is what one side has at such a path.
	FileState = compare.FileState
)

// DiffOptions say what DiffImages compares.
type DiffOptions struct {
	// A reference without a tag is `latest` in a registry, and the only image of a layout or archive.
	Old, New config.Reference
	// Platforms, if any, are the only ones compared.
	Platforms []platforms.Platform
}

// DiffImages compares two images. It takes only the registries' settings from cfg, which may be nil. An image that is
// missing or damaged, or that cannot be compared with the other, is a UsageError.
func DiffImages(ctx context.Context, cfg *config.Config, options Options, what DiffOptions) (*Diff, error) {
	settings := &config.Config{}
	if cfg != nil {
		settings.Registries = cfg.Registries
	}
	options.Lock = ""
	r, err := begin(ctx, settings, options, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	t := r.NewTask(config.Target{Image: &config.Image{}, Source: what.New})
	diff, err := r.diff(ctx, t, what)
	t.End(ctx, run.Outcome{}, err)
	if fault.IsRefusal(err) || fault.IsUnusable(err) || errors.Is(err, store.ErrNotFound) ||
		errors.Is(err, store.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		return nil, &UsageError{Err: err}
	}
	return diff, err
}

func (r *command) diff(ctx context.Context, t *run.Task, what DiffOptions) (_ *Diff, err error) {
	diff := &Diff{
		Version: reportVersion, Command: "diff", Kind: "images", Old: what.Old.String(), New: what.New.String(),
	}
	var roots []*image.Node
	for _, ref := range []config.Reference{what.Old, what.New} {
		root, err := r.loadToCompare(ctx, ref)
		if err != nil {
			if ref.Host != "" && errors.Is(err, store.ErrNotFound) {
				return nil, fmt.Errorf("%w; check the image's name and tag", err)
			}
			err = fmt.Errorf("%s: %w", ref, err)
			if ref.Host == "" { // no other try will read it
				err = &UsageError{Err: err}
			}
			return nil, err
		}
		saved, unsaved, err := inspect.OnlySaved(ctx, root, r.Pool.SavedConfigs(ref))
		if err != nil {
			return nil, err
		}
		if len(unsaved) > 0 {
			diff.Notes = append(diff.Notes, ref.String()+" has only the platforms that `docker save` wrote.")
		}
		roots = append(roots, saved)
	}
	diff.OldDigest, diff.NewDigest = roots[0].Digest, roots[1].Digest
	comparer := compare.Comparer{Fetcher: r.Fetcher.Identifying(), Progress: t, Platforms: what.Platforms}
	if diff.Fields, diff.Platforms, err = comparer.Trees(ctx, roots[0], roots[1]); err != nil {
		return nil, fmt.Errorf("comparing %s with %s: %w", diff.Old, diff.New, err)
	}
	diff.Changed = diff.OldDigest != diff.NewDigest
	if len(what.Platforms) > 0 {
		diff.Fields = nil
		differs := func(p PlatformDiff) bool { return p.Change != compare.Same }
		diff.Changed = slices.ContainsFunc(diff.Platforms, differs)
	}
	return diff, nil
}

func (r *command) loadToCompare(ctx context.Context, ref config.Reference) (*image.Node, error) {
	switch {
	case ref.Tag != "" || ref.Digest != "":
	case ref.Host != "":
		ref.Tag = "latest"
	default:
		images, err := r.Pool.Images(ref)
		if err != nil {
			return nil, err
		}
		if len(images) != 1 {
			return nil, severalImages(images)
		}
		ref = images[0]
	}
	return image.Load(ctx, r.Pool.Source(store.Repository(ref)), store.Ref(ref))
}

func severalImages(images []config.Reference) error {
	if len(images) == 0 {
		return errors.New("it holds no image")
	}
	return fmt.Errorf("it holds %d images: name one, such as %s", len(images), images[0])
}
