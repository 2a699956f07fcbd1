package cli

import (
	"fmt"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Load an exported mirror into a registry",
		Long: `Import loads what fixarch export wrote, with digests checked and unchanged, and
tags moved last. With --config it uses that file's mirror, registries and
signing: it checks the archive's signatures, then signs for the new names.
An images.yaml from init --from-archive needs no --config.
For a split archive, name any or all of its parts. An update is imported like
any other archive, once the mirror holds what it builds on.`,
		Example: `  fixarch import mirror.tar --config images.yaml
  fixarch import mirror.tar --mirror registry.example.com/k8s --archive-key cosign.pub`,
		Args: oneArchive,
	}
	var how pipeline.ImportOptions
	j := a.newJob(cmd, "")
	j.addLock(cmd)
	mirror := cmd.Flags().String("mirror", "",
		"the `registry` to load into, as host[/prefix] or oci:DIR; it replaces that of images.yaml")
	cmd.Flags().StringVar(&how.ArchiveKey, "archive-key", "",
		"the public `key` that signed the archive (default: that of images.yaml)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		cfg := &config.Config{}
		if j.config == "" && *mirror == "" {
			// Any other images.yaml may be that of the mirror which was exported.
			if site, err := config.Load(defaultConfig); err != nil || !site.Imported {
				return usage("say where to import with --config or --mirror")
			}
			j.config = defaultConfig
		}
		if j.config != "" {
			if cfg, err = a.loadConfig(j.config); err != nil {
				return err
			}
		}
		if *mirror != "" {
			cfg.Replicas = nil
			if cfg.Mirror, err = config.ParseMirror(*mirror); err != nil {
				return usage("--mirror: %w", err)
			}
		}
		how.From = args[0]
		return run(cmd.Context(), j, cfg, pipeline.Import, how)
	}
	return cmd
}

// oneArchive takes several files only if they are parts of one archive, as a shell's NAME.* lists them.
func oneArchive(cmd *cobra.Command, files []string) error {
	for _, file := range files[min(1, len(files)):] {
		first, other := partName.FindStringSubmatch(files[0]), partName.FindStringSubmatch(file)
		if first == nil || other == nil || first[1] != other[1] {
			return fmt.Errorf("%s and %s are not parts of one archive: import one archive at a time", files[0], file)
		}
	}
	return cobra.MinimumNArgs(1)(cmd, files)
}

var partName = regexp.MustCompile(`^(.*)\.(?:[0-9]{3,4}|parts)$`)
