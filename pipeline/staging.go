package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/transfer"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// This file hands images to the builder as OCI layouts, so that the builder
// needs none of the run's registry settings.

func (j *job) stage(ctx context.Context, n *image.Node) (recipes.Layout, error) {
	workDir, err := j.workDir()
	if err != nil {
		return recipes.Layout{}, err
	}
	layout := config.Reference{Layout: filepath.Join(workDir, "images"), Repository: "staged"}
	mover := transfer.Mover{Shared: j.staging, Downloading: j.mover.Downloading, Wrote: func(int64) {}}
	return recipes.Layout{Dir: layout.Layout, Digest: n.Digest}, mover.Tree(ctx, n, []store.Writer{j.pool.Writer(layout)})
}

// fetchBases fills in the build's Layouts, and gives the digest of each reference.
func (j *job) fetchBases(ctx context.Context, build *recipes.Build, native platforms.Platform) (map[string]digest.Digest, error) {
	bases := map[string]digest.Digest{}
	build.Layouts = map[string]recipes.Layout{}
	for role, text := range build.Images {
		if text == "scratch" {
			continue
		}
		platform := build.Platform
		if role == "toolchain" {
			platform = native
		}
		root, err := j.loadBase(ctx, text, build.Pins[text])
		if err != nil {
			return nil, fmt.Errorf("%w; check the recipe's %s, or use --refresh if the image has been replaced", err, role)
		}
		n := pickPlatform(root, platform)
		if n == nil {
			return nil, fmt.Errorf("%w: its %s %s has no %s", recipes.ErrUnsupported, role, text, platform)
		}
		if err = n.Read(ctx); err == nil {
			build.Layouts[role], err = j.stage(ctx, n)
		}
		if err != nil {
			return nil, fmt.Errorf("fetching the recipe's %s: %w", role, err)
		}
		bases[text] = root.Digest
	}
	return bases, nil
}

func (j *job) loadBase(ctx context.Context, text string, pin digest.Digest) (*image.Node, error) {
	ref, err := config.ParseReference(text)
	if err != nil {
		return nil, err
	}
	if ref = j.absolute(ref); pin.Validate() == nil {
		ref.Digest = pin
	}
	if ref.Host != "" {
		ref.Tag = cmp.Or(ref.Tag, "latest")
	}
	return image.Load(ctx, j.pool.Source(ref), store.Ref(ref))
}

// serves reports whether a node of the wanted platform would take an image with this label.
func serves(label, wanted platforms.Platform) bool {
	label = label.Normal()
	return label.Architecture == wanted.Architecture && wanted.Runs(label)
}

// pickPlatform takes a lone manifest whatever it says: as a base it may be only data.
func pickPlatform(root *image.Node, platform platforms.Platform) *image.Node {
	if root.Kind != image.List {
		return root
	}
	images := imagesOf(root)
	for _, fits := range []func(*image.Node) bool{
		func(n *image.Node) bool { return n.Platform().Is(platform) },
		func(n *image.Node) bool { return serves(n.Platform(), platform) },
	} {
		if at := slices.IndexFunc(images, fits); at >= 0 {
			return images[at]
		}
	}
	return nil
}
