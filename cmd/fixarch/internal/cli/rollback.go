package cli

import (
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
)

func (a *app) rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME...",
		Short: "Move a name back to a digest that it had before",
		Long: `Rollback moves a name on the mirror and its replicas to an earlier digest in the
lock's history. It uses the mirror's own copy, so it needs no upstream. Later
publishes leave the name there until its source moves to yet another digest.`,
		Example: `  fixarch rollback coredns/coredns:v1.12
  fixarch rollback coredns/coredns:v1.12 --to 8cfabe23d717
  fixarch rollback coredns/coredns:v1.12 --undo`,
		Args: cobra.MinimumNArgs(1),
	}
	var how pipeline.RollbackOptions
	j := a.newJob(cmd, defaultConfig)
	j.addLock(cmd)
	cmd.Flags().StringVar(&how.To, "to", "", "the `digest` to move to, or its start (default: the one before)")
	cmd.Flags().BoolVar(&how.Undo, "undo", false,
		"move the name to its newest digest, and let it follow its source again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		how.Names = args
		return runWithConfig(cmd.Context(), j, pipeline.Rollback, how)
	}
	return cmd
}
