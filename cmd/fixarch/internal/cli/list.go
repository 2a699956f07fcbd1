package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/report"
)

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Show what is on the mirror, and since when",
		Long: `List shows each name of the lock: its digest, source, platforms, repair and
history, and the day on which it last changed. It needs no network and no key,
and with --lock no images.yaml.

With --outdated it also asks upstream whether each tag has moved or been
deleted, and for newer tags that differ from it only in their numbers.`,
		Example: `  fixarch list
  fixarch list --outdated --output markdown
  fixarch list --only 'etcd:*' --output json`,
		Args: cobra.NoArgs,
	}
	var how pipeline.ListOptions
	j := a.newQuery(cmd, defaultConfig)
	j.addOnly(cmd)
	j.addLock(cmd)
	cmd.Flags().BoolVar(&how.Outdated, "outdated", false, "also ask upstream for moved, deleted and newer tags")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listing, err := j.list(cmd.Context(), cmd.Flags().Changed("config"), how)
		if err != nil {
			return err
		}
		var failures []string
		for _, name := range listing.Names {
			if name.Upstream != nil && name.Upstream.Error != "" {
				j.code, failures = exitFailed, append(failures, name.Name+": "+name.Upstream.Error)
			}
		}
		if len(failures) > 0 && !j.reachesLog() {
			j.report("names whose upstream could not be asked: %d; the first is %s", len(failures), failures[0])
		}
		return report.WriteList(j.to, listing, report.Format(j.format.value), j.style())
	}
	return cmd
}

// list does without the default config if there is none.
func (j *job) list(ctx context.Context, configNamed bool, how pipeline.ListOptions) (_ *pipeline.Listing, err error) {
	var cfg *config.Config
	if _, err := os.Stat(j.config); configNamed || how.Outdated || !errors.Is(err, fs.ErrNotExist) {
		if cfg, err = j.loadConfig(j.config); err != nil {
			return nil, err
		}
	}
	options, err := j.pipelineOptions()
	if err != nil {
		return nil, err
	}
	display := j.display()
	defer display.Close()
	options.Events = display.Show
	return pipeline.List(ctx, cfg, options, how)
}
