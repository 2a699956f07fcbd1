package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what publish would do, and why",
		Long: `Plan shows what publish would do with each image and platform, and the bytes
that it would upload. It writes nothing, and needs no builder or private key.`,
		Example: `  fixarch plan
  fixarch plan --config mirror/images.yaml --output markdown`,
		Args: cobra.NoArgs,
	}
	j, how := a.newPublishJob(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return j.runWithConfig(cmd.Context(), func(ctx context.Context, cfg *config.Config, options pipeline.Options) (*pipeline.Report, error) {
			return pipeline.Plan(ctx, cfg, options, *how)
		})
	}
	return cmd
}
