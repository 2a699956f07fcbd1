package cli

import (
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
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
  fixarch publish --locked --shard 0/4 --report report.html`,
		Args: cobra.NoArgs,
	}
	j, how := a.newPublishJob(cmd)
	j.addRun(cmd, &how.Run,
		"before tagging, start each repaired platform, and each image that has a run command, inside BuildKit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return runWithConfig(cmd.Context(), j, pipeline.Publish, *how)
	}
	return cmd
}

// newPublishJob makes a job with the flags that publish and plan share.
func (a *app) newPublishJob(cmd *cobra.Command) (*job, *pipeline.PublishOptions) {
	j := a.newJob(cmd, defaultConfig)
	how := &pipeline.PublishOptions{}
	j.addSelection(cmd)
	j.addLock(cmd)
	cmd.Flags().BoolVar(&how.Locked, "locked", false,
		"use the lock's digests, fail if it does not cover the config, and do not write it")
	cmd.Flags().BoolVar(&how.Refresh, "refresh", false, "let rebuilds and patches take newer base images")
	cmd.Flags().BoolVar(&how.Recheck, "recheck", false,
		"look at every child, blob and signature on the mirror, and restore what is gone")
	return j, how
}
