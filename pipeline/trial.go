package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/diagnose"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/platforms"
	"github.com/fixarch/fixarch/recipes"
)

// trial is what came of starting one platform.
type trial struct {
	outcome Trial
	note    string
	finding *finding.Finding
}

func notRun(platform platforms.Platform, why string) trial {
	return trial{outcome: NotRun, note: fmt.Sprintf("%s was not run: %s.", platform, why)}
}

// try starts an image's recipe's version command, and its own `run` command.
func (j *job) try(ctx context.Context, n *image.Node, platform platforms.Platform) (trial, error) {
	checks := j.policy().Checks
	switch {
	case platform.OS != "linux":
		return notRun(platform, "BuildKit starts only Linux images"), nil
	case checks.VersionFlag() == "" && j.Image.Run == nil:
		return notRun(platform, "it has no command; give the image `run`"), nil
	case j.Builder == nil:
		return trial{}, errors.New("no builder is set in the options")
	}
	child, files, err := examiner{job: j, policy: j.policy()}.read(ctx, n)
	if err != nil || files == nil {
		return notRun(platform, "it could not be read"), err
	}
	j.builds.Acquire()
	defer j.builds.Release()
	j.step("starting %s", platform)
	process := n.Config.Process
	request := recipes.Run{Platform: platform.Normal(), Env: process.Env, WorkingDir: process.WorkingDir, User: process.User}
	if request.Image, err = j.stage(ctx, n); err != nil {
		return trial{}, err
	}
	for i, command := range [][]string{versionCommand(checks, child), j.Image.Run} {
		if command == nil {
			continue
		}
		program, found := diagnose.Locate(files, process, command[0])
		if !found {
			return j.failedTrial(finding.RunFailed, platform, command[0], "the image does not hold %s", command[0]), nil
		}
		request.Args = append([]string{program}, command[1:]...)
		ran, err := j.Builder.Run(ctx, request)
		switch {
		case errors.Is(err, recipes.ErrCannotRun):
			return notRun(platform, err.Error()), nil
		case err != nil:
			return trial{}, fmt.Errorf("starting %s: %w", platform, err)
		}
		if t := j.checkRun(ran, request, platform, i == 0); t.finding != nil {
			return t, nil
		}
	}
	return trial{outcome: RunPassed}, nil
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

func (j *job) checkRun(ran recipes.Ran, request recipes.Run, platform platforms.Platform, isVersion bool) trial {
	checks, command, output := j.policy().Checks, strings.Join(request.Args, " "), strings.TrimSpace(ran.Output)
	switch line, ok := checks.LineIn(output); {
	case ran.Failure != "":
		return j.failedTrial(finding.RunFailed, platform, request.Args[0], "`%s` %s:\n%s", command, ran.Failure, output)
	case !isVersion:
	case !ok:
		return j.failedTrial(finding.RunFailed, platform, request.Args[0], "`%s` did not print its version:\n%s", command, output)
	case line != "" && checks.Line() != "" && line != checks.Line():
		return j.failedTrial(finding.WrongVersion, platform, request.Args[0], "the tag says %s, but `%s` says %s", checks.Tag, command, line)
	}
	return trial{}
}

func (j *job) failedTrial(code finding.Code, platform platforms.Platform, path, format string, args ...any) trial {
	f := finding.New(code, platform.String(), path, fmt.Sprintf(format, args...))
	if at := slices.IndexFunc(j.Image.Allow, func(a config.Allowance) bool { return a.Accepts(f) }); at >= 0 {
		f.Accepted = j.Image.Allow[at].Reason
	}
	return trial{outcome: RunFailed, finding: &f}
}
