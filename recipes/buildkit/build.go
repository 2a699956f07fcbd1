package buildkit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/docker/cli/cli/config/types"
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/auth/authprovider"
	"github.com/moby/buildkit/solver/pb"
	policy "github.com/moby/buildkit/sourcepolicy/pb"
	"github.com/opencontainers/go-digest"
	"github.com/tonistiigi/fsutil"

	"github.com/fixarch/fixarch/recipes"
)

// Two empty builders give one digest only while these stay as they are.
const (
	epoch         = "0"
	compatibility = 20
)

var exportOptions = map[string]string{
	"tar": "false", "oci-mediatypes": "true", "compression": "gzip",
	"rewrite-timestamp": "true", "source-date-epoch": epoch,
}

// Build writes the image to an OCI layout under dir.
func (b *Builder) Build(ctx context.Context, build *recipes.Build, dir string) (recipes.Built, error) {
	built := recipes.Built{Image: recipes.Layout{Dir: dir}}
	c, err := b.pick(ctx, build.Platform)
	if err != nil {
		return built, err
	}
	options, err := solveOptions(build, dir)
	if err != nil {
		return built, err
	}
	request := gateway.SolveRequest{Frontend: "dockerfile.v0", FrontendOpt: frontendOptions(build)}
	log, err := follow(build.Progress, func(statuses chan *client.SolveStatus) error {
		solve := func(ctx context.Context, g gateway.Client) (*gateway.Result, error) {
			result, err := g.Solve(ctx, request)
			if err != nil {
				return nil, err
			}
			built.Pulled, err = pulledImages(ctx, result)
			return result, err
		}
		response, err := c.client.Build(ctx, options, "fixarch", solve, statuses)
		if err != nil {
			return err
		}
		built.Image.Digest, err = digest.Parse(response.ExporterResponse[exptypes.ExporterImageDigestKey])
		return err
	})
	if exit, ok := errors.AsType[*gatewaypb.ExitError](err); ok && log.failedLog() != "" {
		return built, fmt.Errorf("a step ended with status %d;%s", exit.ExitCode, log.failedLog())
	}
	if err != nil {
		return built, fmt.Errorf("the build failed: %w%s", err, log.failedLog())
	}
	return built, nil
}

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY", "FTP_PROXY"}

func frontendOptions(build *recipes.Build) map[string]string {
	options := map[string]string{
		"filename": filepath.Base(build.Dockerfile), "platform": build.Platform.String(), "target": build.Target,
		"image-resolve-mode": "pull", "build-arg:SOURCE_DATE_EPOCH": epoch,
	}
	// BuildKit keeps these out of the image and its history.
	for _, upper := range proxyVariables {
		for _, name := range []string{upper, strings.ToLower(upper)} {
			if value := os.Getenv(name); value != "" {
				options["build-arg:"+name] = value
			}
		}
	}
	for name, value := range build.Args {
		options["build-arg:"+name] = value
	}
	for role := range build.Images {
		options["context:"+role] = "docker-image://scratch"
	}
	for role, layout := range build.Layouts {
		options["context:"+role] = "oci-layout://" + role + "@" + layout.Digest.String()
	}
	if build.RecipeDir != "" {
		options["context:recipe"] = "local:recipe"
	}
	return options
}

func solveOptions(build *recipes.Build, dir string) (options client.SolveOpt, err error) {
	options = client.SolveOpt{
		Exports:              []client.ExportEntry{{Type: client.ExporterOCI, Attrs: exportOptions, OutputDir: dir}},
		CompatibilityVersion: compatibility, SourcePolicy: pinningPolicy(build.Pins),
		LocalMounts: map[string]fsutil.FS{}, OCIStores: map[string]content.Store{},
		Session: []session.Attachable{credentials(build.Login)},
	}
	folders := map[string]string{
		"context": build.ContextDir, "dockerfile": filepath.Dir(build.Dockerfile), "recipe": build.RecipeDir,
	}
	for name, folder := range folders {
		if folder == "" {
			continue
		}
		if options.LocalMounts[name], err = fsutil.NewFS(folder); err != nil {
			return options, err
		}
	}
	filter := &fsutil.FilterOpt{ExcludePatterns: build.Exclude}
	if options.LocalMounts["context"], err = fsutil.NewFilterFS(options.LocalMounts["context"], filter); err != nil {
		return options, err
	}
	for role, layout := range build.Layouts {
		if options.OCIStores[role], err = local.NewStore(layout.Dir); err != nil {
			return options, err
		}
	}
	return options, nil
}

func credentials(find func(host string) (recipes.Login, error)) session.Attachable {
	return authprovider.NewDockerAuthProvider(authprovider.DockerAuthProviderConfig{
		AuthConfigProvider: func(
			_ context.Context, host string, _ []string, _ authprovider.ExpireCachedAuthCheck,
		) (types.AuthConfig, error) {
			if find == nil {
				return types.AuthConfig{}, nil
			}
			if host == authprovider.DockerHubRegistryHost {
				host = "docker.io"
			}
			login, err := find(host)
			return types.AuthConfig{
				Username: login.Username, Password: login.Password,
				IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
			}, err
		},
	})
}

const imageScheme = "docker-image://"

// pulledImages has the digest of each image that the daemon pulled, as the frontend wrote it into the build graph.
func pulledImages(ctx context.Context, result *gateway.Result) (map[string]digest.Digest, error) {
	ref, err := result.SingleRef()
	if err != nil || ref == nil {
		return nil, err
	}
	state, err := ref.ToState()
	if err != nil {
		return nil, err
	}
	graph, err := state.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	pulled := map[string]digest.Digest{}
	for _, encoded := range graph.Def {
		var op pb.Op
		if err := op.UnmarshalVT(encoded); err != nil {
			return nil, err
		}
		reference, isImage := strings.CutPrefix(op.GetSource().GetIdentifier(), imageScheme)
		if name, pin, pinned := strings.Cut(reference, "@"); isImage && pinned {
			pulled[name] = digest.Digest(pin)
		}
	}
	return pulled, nil
}

func pinningPolicy(pins map[string]digest.Digest) *policy.Policy {
	if len(pins) == 0 {
		return nil
	}
	pinning := &policy.Policy{}
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		if strings.Contains(name, "@") { // the Dockerfile pins it
			continue
		}
		pinning.Rules = append(pinning.Rules, &policy.Rule{
			Action:   policy.PolicyAction_CONVERT,
			Selector: &policy.Selector{Identifier: imageScheme + name, MatchType: policy.MatchType_EXACT},
			Updates:  &policy.Update{Identifier: imageScheme + name + "@" + pins[name].String()},
		})
	}
	return pinning
}
