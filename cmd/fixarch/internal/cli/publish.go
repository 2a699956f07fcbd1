package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish",
		Short: "Repair, sign and push the images in images.yaml",
		Long: `Publish reads each image's executables, repairs the image if it needs that, and
pushes it to the mirror. A tag moves only when every platform, blob and
signature is there. A run with nothing to do writes nothing.`,
		Example: `  fixarch publish --config images.yaml
  fixarch publish --only 'coredns*' --run
  fixarch publish --locked --shard 0/4 --report report.html
  fixarch publish --plan plan.json --gate 'grype --fail-on high {image}'`,
		Args: cobra.NoArgs,
	}
	j, how := a.newPublishJob(cmd)
	j.addRun(cmd, &how.Run,
		"before tagging, start each repaired platform, and each image that has a run command, inside BuildKit")
	plan := cmd.Flags().String("plan", "",
		"publish the digests in this JSON report of plan, and refuse what differs; a `file`, or - for standard input")
	gate := cmd.Flags().String("gate", "",
		"a `command` that must pass each new platform before it is signed; {image} and {platform} are filled in")
	gateTimeout := cmd.Flags().Duration("gate-timeout", 10*time.Minute, "the time that --gate has for one platform")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if isGiven(cmd, "plan") {
			if how.Plan, err = a.readPlan(*plan); err != nil {
				return err
			}
		}
		publish := pipeline.Publish
		if isGiven(cmd, "gate") {
			publish = throughGate(*gate, *gateTimeout)
		} else if cmd.Flags().Changed("gate-timeout") {
			return usage("--gate-timeout goes with --gate")
		}
		return runWithConfig(cmd.Context(), j, publish, *how)
	}
	return cmd
}

// isGiven is also true of an empty value, as from a variable that is not set, which must not turn a check off.
func isGiven(cmd *cobra.Command, flag string) bool {
	_, inEnvironment := os.LookupEnv(variableOf(flag))
	return inEnvironment || cmd.Flags().Changed(flag)
}

func (a *app) readPlan(file string) (string, error) {
	if file == "" {
		return "", usage("--plan or FIXARCH_PLAN is empty: name the plan's file, or leave it out")
	}
	plan, err := a.readFile(file, "--plan")
	if err == nil && len(plan) == 0 {
		err = usage("--plan: %s is empty: write it with `fixarch plan --report plan.json`", displayName(file))
	}
	return string(plan), err
}

func throughGate(line string, timeout time.Duration) command[pipeline.PublishOptions] {
	return func(
		ctx context.Context, cfg *config.Config, options pipeline.Options, how pipeline.PublishOptions,
	) (_ *pipeline.Report, err error) {
		if how.Gate, err = newCommandGate(line, timeout, cfg.Signing); err != nil {
			return nil, err
		}
		return pipeline.Publish(ctx, cfg, options, how)
	}
}

// newPublishJob makes a job with the flags that publish and plan share.
func (a *app) newPublishJob(cmd *cobra.Command) (*job, *pipeline.PublishOptions) {
	j := a.newJob(cmd, defaultConfig)
	how := &pipeline.PublishOptions{}
	j.addSelection(cmd)
	j.addLock(cmd)
	cmd.Flags().BoolVar(&how.Locked, "locked", false,
		"use the lock's digests, fail if it does not cover images.yaml, and do not write it")
	cmd.Flags().BoolVar(&how.Refresh, "refresh", false, "let rebuilds and patches take newer base images")
	cmd.Flags().BoolVar(&how.Recheck, "recheck", false,
		"look at every child, blob and signature on the mirror, and restore what is gone")
	return j, how
}
