package build

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/inspect"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// The outcomes of a smoke test, as reports name them.
const (
	passed lock.Trial = "passed"
	failed lock.Trial = "failed"
	notRun lock.Trial = "not-run"
)

// SmokeTest starts one platform of an image, with its recipe's version command and then its own command.
type SmokeTest struct {
	// Inspector has the image's policy.
	Inspector inspect.Inspector
	Image     *image.Node
	Platform  platforms.Platform
	// Command is the image's `run`, or nil.
	Command []string
}

// SmokeResult is what came of a smoke test.
type SmokeResult struct {
	Outcome lock.Trial
	// Notes say why it was not run, and Findings why it failed.
	Notes    []string
	Findings []finding.Finding
}

// SmokeTest runs one. It fails only if the builder or the network does.
func (s *Service) SmokeTest(ctx context.Context, t SmokeTest) (SmokeResult, error) {
	checks, listener := t.Inspector.Policy.Checks, t.Inspector.Progress
	switch {
	case t.Platform.OS != "linux":
		return t.notRun("BuildKit starts only Linux images"), nil
	case checks.VersionFlag() == "" && t.Command == nil:
		return t.notRun("its entry in images.yaml has no `run` command"), nil
	}
	facts, err := t.Inspector.Leaf(ctx, t.Image)
	if err != nil || !facts.Readable {
		return t.notRun("it could not be read"), err
	}
	release, err := s.acquire(ctx)
	if err != nil {
		return SmokeResult{}, err
	}
	defer release()
	listener.Step("starting " + t.Platform.String())
	process := t.Image.Config.Process
	request := recipes.Run{
		Platform: t.Platform.Normal(), Env: process.Env, WorkingDir: process.WorkingDir, User: process.User,
	}
	staging, remove := s.staging.Subfolder()
	defer remove()
	if request.Image, err = staging.Stage(ctx, t.Image, listener); err != nil {
		return SmokeResult{}, err
	}
	for i, command := range [][]string{versionCommand(checks, facts.Child), t.Command} {
		if command == nil {
			continue
		}
		var program string
		var found bool
		err := t.Inspector.Fetcher.WithFiles(ctx, facts.Scanned, func(files *scan.FileSystem) {
			program, found = diagnose.Locate(files, process, command[0])
		})
		if err != nil {
			return SmokeResult{}, err
		}
		if !found {
			return t.failed(finding.RunFailed, command[0], "the image does not hold %s", command[0]), nil
		}
		request.Args = append([]string{program}, command[1:]...)
		ran, err := s.builder.Run(ctx, request)
		switch {
		case errors.Is(err, recipes.ErrCannotRun):
			return t.notRun(err.Error()), nil
		case err != nil:
			return SmokeResult{}, fmt.Errorf("starting %s: %w", t.Platform, err)
		}
		if result := t.check(ran, request.Args, i == 0); result.Outcome == failed {
			return result, nil
		}
	}
	return SmokeResult{Outcome: passed}, nil
}

func versionCommand(checks recipes.Checks, child diagnose.Child) []string {
	switch {
	case checks.VersionFlag() == "":
		return nil
	case child.Evidence.Program != nil:
		return []string{child.Evidence.Program.Path, checks.VersionFlag()}
	}
	return []string{checks.Program(), checks.VersionFlag()}
}

func (t SmokeTest) check(ran recipes.Ran, args []string, isVersion bool) SmokeResult {
	checks := t.Inspector.Policy.Checks
	command := strings.Join(args, " ")
	output := strings.TrimSpace(ran.Output)
	switch line, ok := checks.LineIn(output); {
	case ran.Failure != "":
		return t.failed(finding.RunFailed, args[0], "`%s` %s:\n%s", command, ran.Failure, output)
	case !isVersion:
	case !ok:
		return t.failed(finding.RunFailed, args[0], "`%s` did not print its version:\n%s", command, output)
	case line != "" && checks.Line() != "" && line != checks.Line():
		return t.failed(finding.WrongVersion, args[0], "the tag says %s, but `%s` says %s", checks.Tag, command, line)
	}
	return SmokeResult{Outcome: passed}
}

func (t SmokeTest) notRun(why string) SmokeResult {
	return SmokeResult{Outcome: notRun, Notes: []string{fmt.Sprintf("%s was not run: %s.", t.Platform, why)}}
}

func (t SmokeTest) failed(code finding.Code, path, format string, args ...any) SmokeResult {
	f := finding.New(code, t.Platform.String(), path, fmt.Sprintf(format, args...))
	f.Accepted = t.Inspector.Policy.Accepted(f)
	return SmokeResult{Outcome: failed, Findings: []finding.Finding{f}}
}
