package buildkit

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/client/llb"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// runTimeout covers the image's way to the builder too.
const runTimeout = 5 * time.Minute

// Run starts one command in an image, without a network.
func (b *Builder) Run(ctx context.Context, run recipes.Run) (recipes.Ran, error) {
	c, err := b.pick(ctx, run.Platform)
	if errors.Is(err, errNoTaker) {
		return recipes.Ran{}, fmt.Errorf("%w: %w", recipes.ErrCannotRun, err)
	}
	if err != nil {
		return recipes.Ran{}, err
	}
	images, err := local.NewStore(run.Image.Dir)
	if err != nil {
		return recipes.Ran{}, err
	}
	graph, err := runGraph(ctx, run)
	if err != nil {
		return recipes.Ran{}, err
	}
	limited, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	log, err := follow(nil, func(statuses chan *client.SolveStatus) error {
		options := client.SolveOpt{OCIStores: map[string]content.Store{"image": images}}
		_, err := c.client.Solve(limited, graph, options, statuses)
		return err
	})
	ran := recipes.Ran{Output: log.output()}
	switch exit, exited := errors.AsType[*gatewaypb.ExitError](err); {
	case err == nil || ctx.Err() != nil:
		return ran, context.Cause(ctx)
	case limited.Err() != nil:
		ran.Failure = "did not end within " + runTimeout.String()
	case !exited && strings.Contains(err.Error(), "no space left on device"): // the builder's fault
		return ran, err
	case !exited && strings.Contains(err.Error(), "did not complete successfully"): // such as an unknown user
		ran.Failure = fmt.Sprintf("did not start (%v)", err)
	case !exited:
		return ran, err
	case strings.Contains(strings.ToLower(ran.Output), "exec format error") && !c.executes(run.Platform, err):
		return ran, recipes.ErrCannotRun
	default:
		ran.Failure = fmt.Sprintf("ended with status %d", exit.ExitCode)
	}
	return ran, nil
}

// emulatorPath is where BuildKit mounts buildkit-qemu-ARCH. Only the command in a step's error shows that it has one.
const emulatorPath = "/dev/.buildkit_qemu_emulator"

// executes reports whether the daemon can run a platform's code. If so, an "exec format error" is the image's fault.
func (c *connection) executes(platform platforms.Platform, stepErr error) bool {
	return slices.Contains(c.architectures, platform.Architecture) || strings.Contains(stepErr.Error(), emulatorPath)
}

func runGraph(ctx context.Context, run recipes.Run) (*llb.Definition, error) {
	platform := llb.Platform(ocispec.Platform{
		OS: run.Platform.OS, Architecture: run.Platform.Architecture, Variant: run.Platform.Variant,
	})
	state := llb.OCILayout("fixarch/trial@"+run.Image.Digest.String(), llb.OCIStore("", "image"), platform).
		Dir(path.Join("/", run.WorkingDir)).User(run.User)
	for _, variable := range run.Env {
		name, value, _ := strings.Cut(variable, "=")
		state = state.AddEnv(name, value)
	}
	return state.Run(llb.Args(run.Args), llb.Network(llb.NetModeNone), llb.IgnoreCache).Root().Marshal(ctx, platform)
}
