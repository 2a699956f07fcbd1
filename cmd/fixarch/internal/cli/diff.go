package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/report"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what differs between two locks or two images",
		Long: `Of two locks, diff shows the names that came, went, moved or were repaired. Of
two images, it shows what differs in each platform's config, layers and files,
and what each program was built for. It writes nothing.

An image is a registry reference, oci:DIR[:name], or an OCI or docker save
archive. Either of the two can be - for standard input. With --config it uses
that file's settings for registries.`,
		Example: `  git show main:images.lock | fixarch diff - images.lock
  fixarch diff registry.k8s.io/pause:3.10 registry.example.com/k8s/pause:3.10
  fixarch diff --platform linux/arm64 --output markdown old.tar oci:./build`,
		Args: cobra.ExactArgs(2),
	}
	j := a.newQuery(cmd, "")
	only := cmd.Flags().StringSlice("platform", nil, "compare only this `platform` of two images; repeatable")
	cmd.Flags().BoolVar(&j.changeFails, "exit-code", false, "exit with 4 if the two differ")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		diff, err := j.diff(cmd.Context(), args[0], args[1], *only)
		if err != nil {
			return err
		}
		if j.changeFails && diff.Changed {
			j.code = exitWouldWrite
		}
		return report.WriteDiff(j.to, diff, report.Format(j.format.value), j.style())
	}
	return cmd
}

func (j *job) diff(ctx context.Context, oldName, newName string, only []string) (*pipeline.Diff, error) {
	before, err := j.openOperand(oldName, "OLD")
	if err != nil {
		return nil, err
	}
	defer before.close()
	after, err := j.openOperand(newName, "NEW")
	if err != nil {
		return nil, err
	}
	defer after.close()
	switch {
	case before.lock == nil && after.lock == nil:
		return j.diffImages(ctx, before, after, only)
	case before.lock == nil:
		return nil, notALock(oldName, newName)
	case after.lock == nil:
		return nil, notALock(newName, oldName)
	case len(only) > 0:
		return nil, usage("--platform chooses among two images' platforms: leave it out for locks")
	}
	return pipeline.DiffLocks(*before.lock, *after.lock)
}

func notALock(image, other string) error {
	return usage("%s is a text file, and %s is not: name two locks or two images",
		displayName(other), displayName(image))
}

func (j *job) diffImages(ctx context.Context, before, after operand, only []string) (_ *pipeline.Diff, err error) {
	what := pipeline.DiffOptions{Old: before.image, New: after.image}
	if what.Platforms, err = parsePlatforms(only); err != nil {
		return nil, err
	}
	var cfg *config.Config
	if j.config != "" {
		if cfg, err = j.loadConfig(j.config); err != nil {
			return nil, err
		}
	}
	options, err := j.pipelineOptions()
	if err != nil {
		return nil, err
	}
	for _, piped := range []io.Reader{before.piped, after.piped} {
		if piped != nil {
			options.Stdin = piped
		}
	}
	if before.piped != nil && after.piped != nil {
		return nil, usage("only one of the archives can come from a pipe: put the other in a file")
	}
	display := j.display()
	defer display.Close()
	options.Events = display.Show
	return pipeline.DiffImages(ctx, cfg, options, what)
}
