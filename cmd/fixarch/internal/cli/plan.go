package cli

import (
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what publish would do, and why",
		Long: `Plan shows what publish would do with each image and platform, and the bytes
that it would upload. It writes nothing, and needs no builder or private key.`,
		Example: `  fixarch plan
  fixarch plan --config mirror/images.yaml --output markdown
  fixarch plan --exit-code`,
		Args: cobra.NoArgs,
	}
	j, how := a.newPublishJob(cmd)
	cmd.Flags().BoolVar(&j.changeFails, "exit-code", false,
		"exit with 4 if a publish would write something; 1 and 3 win")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return runWithConfig(cmd.Context(), j, pipeline.Plan, *how)
	}
	return cmd
}
