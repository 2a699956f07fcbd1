package build

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// SourceContext is the name under which a Dockerfile is offered the source image.
const SourceContext = "source"

var (
	commentLine  = regexp.MustCompile(`(?m)^[ \t]*#.*\n?`)
	continuation = regexp.MustCompile(`\\[ \t]*\r?\n`)
	sourceStage  = regexp.MustCompile(`(?im)^\s*FROM\s.*\sAS\s+source\s*$`)
	sourceUse    = regexp.MustCompile(`(?im)(^\s*FROM\s+(--\S+\s+)*|from=|^\s*ARG\s.*=)["']?source["']?(\s|,|$)`)
)

// SourceLoader reads the source that a Dockerfile may ask for. It gives nil if there is none.
type SourceLoader func(context.Context) (*image.Node, error)

// asksForSource reports whether a build uses the source, which spares others the download. It is false if a stage
// has that name, since BuildKit would put the context in the stage's place.
func asksForSource(build *recipes.Build) bool {
	text, _ := os.ReadFile(build.Dockerfile) // the builder reports one that is missing
	lines := continuation.ReplaceAllString(commentLine.ReplaceAllString(string(text), ""), " ")
	inArgs := slices.Contains(slices.Collect(maps.Values(build.Args)), SourceContext)
	return build.RecipeDir == "" && (inArgs || sourceUse.MatchString(lines)) && !sourceStage.MatchString(lines)
}

// stageSource adds the source to the build's Layouts, and gives its digest.
func (s *Service) stageSource(
	ctx context.Context, build *recipes.Build, load SourceLoader, listener stage.Progress,
) (digest.Digest, error) {
	root, err := load(ctx)
	if err != nil {
		return "", err
	}
	if root == nil {
		return "", fmt.Errorf("%w: there is no source to read", recipes.ErrUnsupported)
	}
	build.Layouts[SourceContext], err = s.stageUsable(ctx, root, build.Platform, listener)
	return root.Digest, err
}

// stageUsable stages every image of the target's operating system, since a Dockerfile may copy from any. One that
// is damaged is passed over: the rebuild may be there to replace it.
func (s *Service) stageUsable(
	ctx context.Context, root *image.Node, target platforms.Platform, listener stage.Progress,
) (layout recipes.Layout, err error) {
	if root.Kind != image.Index {
		return s.own.Stage(ctx, root, listener)
	}
	err = sched.Each(image.Images(root), func(_ int, leaf *image.Node) error {
		if leaf.EntryPlatform() != nil && leaf.Platform().Respelled().OS != target.OS {
			return nil
		}
		_, err := readAndStage(ctx, s.own, leaf, listener)
		if errors.Is(err, store.ErrNotFound) || fault.IsUnusable(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return layout, err
	}
	for n := range root.All() { // the root comes last
		if n.Kind != image.Index {
			continue
		}
		if layout, err = s.own.Stage(ctx, &image.Node{Kind: image.Index, Manifest: n.Manifest}, listener); err != nil {
			return layout, err
		}
	}
	return layout, nil
}
