package cli

import (
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the mirror as a node would see it",
		Long: `Verify checks every name, platform, blob and signature on the mirror, and that
each declared platform agrees with the executables. It needs only the public key,
and with a lock no access to upstream. Run publish --recheck to restore whatever
it finds missing.`,
		Example: `  fixarch verify
  fixarch verify --run --output json`,
		Args: cobra.NoArgs,
	}
	var how pipeline.VerifyOptions
	j := a.newJob(cmd, defaultConfig)
	j.addSelection(cmd)
	j.addLock(cmd)
	j.addRun(cmd, &how.Run, "start each platform that has a recipe or a run command, inside BuildKit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return runWithConfig(cmd.Context(), j, pipeline.Verify, how)
	}
	return cmd
}
