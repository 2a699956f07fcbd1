package cli

import (
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --to FILE",
		Short: "Pack the mirror's images for an air gap or a node",
		Long: `Export packs whole images, their signatures and the lock, for fixarch import.
With --platform it packs those platforms alone, for ctr, kind, podman and Docker
to load, and skips artifacts such as Helm charts. If any image or platform is
missing, it writes nothing. With --since it writes an update, which leaves out
the layers that the other side has already.`,
		Example: `  fixarch export --to mirror.tar
  fixarch export --since january.tar --split 4GB --to february.tar
  fixarch export --platform linux/arm64 --to arm64.tar
  fixarch export --platform linux/arm64 --per-image --to kubespray_cache/images`,
		Args: cobra.NoArgs,
	}
	var how pipeline.ExportOptions
	j := a.newJob(cmd, defaultConfig)
	j.addSelection(cmd)
	j.addLock(cmd)
	targets := cmd.Flags().StringSlice("platform", nil, "pack only this `platform`, for nodes; repeatable")
	cmd.Flags().StringVar(&how.To, "to", "",
		"the archive's `path`, - for standard output, or with --per-image a folder")
	cmd.Flags().BoolVar(&how.UpstreamNames, "upstream-names", false,
		"name a node's images as their sources, not as the mirror does")
	cmd.Flags().BoolVar(&how.PerImage, "per-image", false,
		"write one file for each name, as kubespray's download cache has them")
	cmd.Flags().StringVar(&how.Since, "since", "", "leave out the layers that this earlier archive or lock `file` had")
	split := cmd.Flags().String("split", "", "write numbered parts of at most this `size`, like 4GB or 700MiB")
	as := cmd.Flags().String("as", "", "name a node's images as this other `mirror` does, as host[/prefix]")
	_ = cmd.MarkFlagRequired("to") // the flag exists
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if how.Platforms, err = parsePlatforms(*targets); err != nil {
			return err
		}
		if how.Split, err = parseSplit(*split); err != nil {
			return err
		}
		if *as != "" {
			if how.As, err = config.ParseMirror(*as); err != nil {
				return usage("--as: %w", err)
			}
		}
		if how.To == "-" {
			if isTerminal(a.stdout) {
				return usage("--to - would write an archive to the terminal: pipe it, or name a file")
			}
			how.Stream = a.stdout
			j.to = a.stderr
		}
		return runWithConfig(cmd.Context(), j, pipeline.Export, how)
	}
	return cmd
}

func parseSplit(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return 0, usage("--split %q: give a size, like 4GB or 700MiB", text)
	}
	return int64(size), nil
}
