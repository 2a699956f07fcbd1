package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// Build fetches a recipe's inputs and bases, and runs the builder. It gives the image, and the digest of each image
// that the build used. loadSource is nil where the Dockerfile is offered no source.
func (s *Service) Build(
	ctx context.Context, build *recipes.Build, paths portable.Paths, listener stage.Progress, loadSource SourceLoader,
) (*image.Node, map[string]digest.Digest, error) {
	release, err := s.acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	listener.Step("rebuilding " + build.Platform.String())
	native, err := s.builder.Native(ctx, build.Platform)
	if err != nil {
		return nil, nil, err
	}
	dir, err := s.Dir()
	if err != nil {
		return nil, nil, err
	}
	inputs, err := os.MkdirTemp(dir, "inputs-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(inputs)
	if build.Dockerfile == "" { // a patch brings its files along
		if err := build.Fetch(ctx, s.network.Downloads(), inputs); err != nil {
			return nil, nil, err
		}
	}
	bases, err := s.stageBases(ctx, build, native, paths, listener)
	if err != nil {
		return nil, nil, err
	}
	if loadSource != nil && asksForSource(build) {
		if bases[SourceContext], err = s.stageSource(ctx, build, loadSource, listener); err != nil {
			return nil, nil, fmt.Errorf("fetching the Dockerfile's `source`: %w", err)
		}
	}
	build.Progress = func(step string) { listener.Step(fmt.Sprintf("%s: %s", build.Platform, step)) }
	build.Login = func(host string) (recipes.Login, error) {
		login, err := s.network.Login(host)
		return recipes.Login(login), err
	}
	result, err := s.builder.Build(ctx, build, inputs+"-result")
	if err != nil {
		return nil, nil, explainSource(err, bases[SourceContext])
	}
	maps.Copy(bases, result.Pulled)
	layout := s.network.Reader(config.Reference{Layout: result.Image.Dir})
	n, err := image.Load(ctx, layout, result.Image.Digest.String())
	return n, bases, err
}

// stageBases fills in the build's Layouts, and gives the digest of each reference.
func (s *Service) stageBases(
	ctx context.Context, build *recipes.Build, native platforms.Platform,
	paths portable.Paths, listener stage.Progress,
) (map[string]digest.Digest, error) {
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
		root, err := LoadBase(ctx, s.network, paths, text, build.Pins[text])
		if err != nil {
			return nil, fmt.Errorf("%w; check `%s` in images.yaml, or use --refresh if the image has been replaced",
				err, role)
		}
		n := image.Pick(root, platform)
		if n == nil {
			return nil, fmt.Errorf("%w: its %s %s has no %s", recipes.ErrUnsupported, role, text, platform)
		}
		if build.Layouts[role], err = readAndStage(ctx, s.staging, n, listener); err != nil {
			return nil, fmt.Errorf("fetching the %s: %w", role, err)
		}
		bases[text] = root.Digest
	}
	return bases, nil
}

func readAndStage(ctx context.Context, into Staging, n *image.Node, listener stage.Progress) (recipes.Layout, error) {
	if err := n.Read(ctx); err != nil {
		return recipes.Layout{}, err
	}
	return into.Stage(ctx, n, listener)
}

// LoadBase reads the root manifest of an image that images.yaml names, at its pin if it has one.
func LoadBase(
	ctx context.Context, readers store.Readers, paths portable.Paths, text string, pin digest.Digest,
) (*image.Node, error) {
	ref, err := config.ParseReference(text)
	if err != nil {
		return nil, err
	}
	ref = paths.Absolute(ref)
	if pin.Validate() == nil {
		ref.Digest = pin
	}
	if ref.Host != "" {
		ref.Tag = cmp.Or(ref.Tag, "latest")
	}
	return image.Load(ctx, readers.Source(ref), store.Ref(ref))
}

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

// explainSource rewords BuildKit's error for a platform that the source lacks, which names an image on Docker Hub.
func explainSource(err error, source digest.Digest) error {
	if source == "" || !strings.Contains(err.Error(), SourceContext+"@"+source.String()+": no match for platform") {
		return err
	}
	return errors.New("the Dockerfile uses `source` for a platform that the source lacks: start from another base, " +
		"and copy files from a stage such as `FROM --platform=linux/amd64 source AS upstream`")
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
