package gobuild

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/recipes"
)

// The folders of the builder's result. Each holds one program, at any depth.
const (
	// ProofDir has the build for the original's own platform.
	ProofDir = "/proof"
	// TargetDir has the build for the platform that is wanted.
	TargetDir = "/target"
)

// userVariables say how modules are fetched. They go from fixarch's environment to the build's.
var userVariables = []string{"GOPROXY", "GONOPROXY", "GOPRIVATE", "GOSUMDB", "GONOSUMDB"}

// Prepared is a plan with its files on disk.
type Prepared struct {
	*Plan
	Build *recipes.Build
	// Fetched is the module version or the repository that the source comes from.
	Fetched string
	// Commit is the one that was checked out, or "".
	Commit string

	// sum is the checkout's checksum as a module, for an original that has one.
	sum string
	at  location
}

// Prepare fetches a git source, and writes a Dockerfile for both builds, under dir.
func (p *Plan) Prepare(ctx context.Context, dir string, getenv func(string) string) (*Prepared, error) {
	build := &recipes.Build{
		Platform: p.Target, Args: map[string]string{}, Images: map[string]string{"toolchain": p.Toolchain},
		ContextDir: filepath.Join(dir, "context"), Dockerfile: filepath.Join(dir, "Dockerfile"),
	}
	for _, name := range userVariables {
		if value := getenv(name); value != "" {
			build.Args["USER_"+name] = value
		}
	}
	if err := os.MkdirAll(build.ContextDir, 0o700); err != nil {
		return nil, err
	}
	prepared := &Prepared{Plan: p, Build: build, Fetched: p.Source.Module}
	var at location
	if p.Source.Module == "" {
		tree, err := clone(ctx, p.Source, build.ContextDir)
		if err != nil {
			return nil, err
		}
		if at, err = locate(os.DirFS(tree.Dir), p.Original); err != nil {
			return nil, err
		}
		main := p.Original.Main
		tree.tagVersion(ctx, main.Version, at.moduleDir)
		prepared.Fetched = redact.URL(tree.address)
		prepared.Commit = tree.commit
		if main.Sum != "" {
			prepared.sum = moduleSum(filepath.Join(tree.Dir, at.moduleDir), main.Path+"@"+main.Version)
		}
	}
	// The repository's own .dockerignore would hide files, and so make the tree a modified one.
	if err := os.WriteFile(build.Dockerfile+".dockerignore", []byte(".git/FETCH_HEAD\n"), 0o600); err != nil {
		return nil, err
	}
	prepared.at = at
	return prepared, prepared.writeDockerfile()
}

func (p *Prepared) writeDockerfile() error {
	return os.WriteFile(p.Build.Dockerfile, []byte(p.dockerfile(p.at, p.Build.Args)), 0o600)
}

// Attempt calls build, which builds and proves the program. Build info does not say whether the repository's go.work
// was used, so where there is one, a failure is followed by an attempt without it.
func (p *Prepared) Attempt(ctx context.Context, build func() error) error {
	first := build()
	if first == nil || !p.at.inWorkspace || ctx.Err() != nil {
		return first
	}
	plan := *p.Plan
	plan.variables = append(slices.Clone(plan.variables), "GOWORK=off")
	p.Plan = &plan
	if err := p.writeDockerfile(); err != nil {
		return err
	}
	switch second := build(); {
	case second == nil || ctx.Err() != nil:
		return second
	case second.Error() == first.Error():
		return first
	default:
		return fmt.Errorf("%w; with GOWORK=off: %s", first, second.Error())
	}
}

// dockerfile is the text for both builds. It has RUN only in its exec form, which no shell reads and in which nothing
// is expanded. Text on any other line is fixarch's own, or has passed a pattern without spaces, quotes or $.
func (p *Plan) dockerfile(at location, args map[string]string) string {
	root, cache := p.folders(at)
	lines := []string{
		"FROM --platform=$BUILDPLATFORM toolchain AS source",
		"USER 0",
		"ENV CGO_ENABLED=0 GOTOOLCHAIN=local GOENV=off GOFLAGS= GOBIN= GOINSECURE= GIT_ALLOW_PROTOCOL=https " +
			"GOVCS=*:git GOCACHE=/fixarch/cache GOMODCACHE=" + cache,
	}
	for _, name := range userVariables {
		if args["USER_"+name] != "" {
			lines = append(lines, "ARG USER_"+name, fmt.Sprintf("ENV %s=${USER_%[1]s}", name))
		}
	}
	if p.Source.Module == "" {
		lines = append(lines, "COPY . "+root, "WORKDIR "+path.Join(root, at.moduleDir))
	}
	// Builds lock the cache: one keeps every core busy, and the next need not compile the same packages again.
	mounts := "--mount=type=cache,id=fixarch-go-build,sharing=locked,target=/fixarch/cache " +
		"--mount=type=cache,id=fixarch-go-modules,target=" + cache
	result := []string{"FROM scratch"}
	for _, stage := range []struct {
		dir      string
		platform []string
		command  []string
	}{{ProofDir, p.originalPlatform, p.command(at)}, {TargetDir, variablesFor(p.Target), p.targetCommand(at)}} {
		name := path.Base(stage.dir)
		command, _ := json.Marshal(stage.command) //nolint:errchkjson // strings always encode
		lines = append(lines,
			"FROM source AS "+name,
			"ENV GOPATH=/fixarch/out "+strings.Join(slices.Concat(p.variables, stage.platform), " "),
			"RUN "+mounts+" "+string(command),
		)
		result = append(result, "COPY --from="+name+" /fixarch/out/bin "+stage.dir)
	}
	return strings.Join(append(lines, result...), "\n") + "\n"
}

// command leaves the program under GOPATH/bin, which is the only place where `go install` puts a cross-compiled one.
func (p *Plan) command(at location) []string {
	original := p.Original
	if p.Source.Module != "" {
		return slices.Concat([]string{"go", "install"}, p.flags, []string{original.Path + "@" + original.Main.Version})
	}
	command := append([]string{"go", "build", "-o", "/fixarch/out/bin/program"}, p.flags...)
	if original.setting("vcs.revision") == "" {
		command = append(command, "-buildvcs=false")
	}
	if original.hasSums() { // so it was not built from a vendor folder
		command = append(command, "-mod=readonly")
	}
	return append(command, at.arguments...)
}

// targetCommand is command with only those flags that the target can have.
func (p *Plan) targetCommand(at location) []string {
	return slices.DeleteFunc(p.command(at), func(word string) bool { return p.DropsPIE && word == pie })
}

var (
	plainFolder = regexp.MustCompile(`^(/\w[\w.+-]*)+$`)
	// systemFolder matches where a source could replace the toolchain's programs or settings.
	systemFolder = regexp.MustCompile(
		`^/(go|root|tmp|var)$|^/(bin|sbin|lib\w*|etc|proc|sys|dev|usr|fixarch|go/bin|go/pkg)(/|$)`)
)

// folders are the original's own source folder and module cache where those are safe, for a chance of the same bytes.
func (p *Plan) folders(at location) (root, cache string) {
	const usualRoot, usualCache = "/src", "/go/pkg/mod"
	isSafe := func(dir string) bool {
		return plainFolder.MatchString(dir) && (!systemFolder.MatchString(dir) || strings.HasPrefix(dir, "/usr/src/"))
	}
	root, cache = at.originalRoot(p.Original), p.Original.moduleCache()
	if !isSafe(root) {
		root = usualRoot
	}
	if !isSafe(cache) || strings.HasPrefix(cache, root+"/") || strings.HasPrefix(root, cache) {
		cache = usualCache
	}
	return root, cache
}
