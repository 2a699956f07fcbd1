package cli

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

func (a *app) mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge FILE...",
		Short: "Join the locks, or the JSON reports, of shards",
		Long: `Merge joins the locks of one run's shards, or their JSON reports. For reports
the exit code is that of the whole run, and a shard with no report is an error.`,
		Example: `  fixarch merge shard-0.lock shard-1.lock --to images.lock
  fixarch merge shard-0.json shard-1.json --output markdown`,
		Args: cobra.MinimumNArgs(1),
	}
	o := newOutput(a, cmd)
	to := cmd.Flags().String("to", "-",
		"the `file` for the joined lock, or for the joined report in the format that its suffix says")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		var locks, reports [][]byte
		for _, name := range names {
			data, err := a.readFile(name, "merge")
			if err != nil {
				return err
			}
			data = text.Decode(data)
			if bytes.Contains(data, []byte(`"lock-version":`)) {
				locks = append(locks, data)
			} else {
				reports = append(reports, data)
			}
		}
		switch {
		case len(locks) == 0:
			return mergeReports(o, reports, *to)
		case len(reports) > 0:
			return usage("some of the files are locks and some are not: merge locks and reports in two runs")
		case len(o.files) > 0 || o.github || cmd.Flags().Changed("output") && o.format.value != "json":
			return usage("--output, --report and --github are for reports: write the joined lock with --to")
		}
		return a.mergeLocks(locks, *to)
	}
	return cmd
}

func (a *app) mergeLocks(locks [][]byte, to string) error {
	merged, err := pipeline.MergeLocks(locks...)
	if err != nil {
		return err
	}
	if to != "-" {
		return safefile.WriteBytes(to, merged)
	}
	_, err = a.stdout.Write(merged)
	return err
}

func mergeReports(o *output, reports [][]byte, to string) error {
	if to != "-" {
		o.files = append(o.files, to)
	}
	merged, err := pipeline.MergeReports(reports...)
	if err != nil {
		return err
	}
	if err := o.check(); err != nil {
		return err
	}
	return o.show(merged)
}
