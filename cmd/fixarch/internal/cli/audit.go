package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [REF...]",
		Short: "Find images that would not start on their stated platforms",
		Long: `Audit judges images by their executables, and writes nothing. A REF is a
registry reference, oci:DIR[:name], or an OCI or docker save archive (- for
standard input). With --config it judges that file's sources too.`,
		Example: `  fixarch audit registry.k8s.io/coredns/coredns:v1.8.0
  fixarch audit --platform linux/arm64 ./image.tar oci:./build
  kubectl get pods -A -o json | fixarch audit --from-list -`,
	}
	j := a.newJob(cmd, "")
	j.addSelection(cmd)
	j.failOn = addChoice(cmd, "fail-on", "", "the least finding that gives exit code 1", "error", "warning")
	lists := cmd.Flags().StringArray("from-list", nil, "judge the images in "+listHelp)
	required := cmd.Flags().StringSlice("platform", nil, "require this `platform`, and judge no other; repeatable")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var what pipeline.AuditOptions
		switch {
		case len(args)+len(*lists) == 0 && j.config == "":
			return usage("name an image, or use --config or --from-list: `fixarch audit --help` has examples")
		case j.config == "" && (j.shard != "" || len(j.options.Only) > 0):
			return usage("--only and --shard choose among a config's images: add --config")
		}
		if what.Platforms, err = parsePlatforms(*required); err != nil {
			return err
		}
		if what.References, err = a.references(args, *lists); err != nil {
			return err
		}
		if j.config == "" {
			return run(cmd.Context(), j, &config.Config{}, pipeline.Audit, what)
		}
		return runWithConfig(cmd.Context(), j, pipeline.Audit, what)
	}
	return cmd
}

func (a *app) references(args, lists []string) (refs []config.Reference, err error) {
	for _, arg := range args {
		// A file's bare name would otherwise be looked for on Docker Hub.
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() && info.Size() > 0 && isArchive(arg) {
			refs = append(refs, config.Reference{Archive: arg})
			continue
		}
		ref, err := config.ParseReference(arg)
		if err != nil {
			return nil, usage("%w", err)
		}
		refs = append(refs, ref)
	}
	listed, err := a.readLists(lists)
	return append(refs, listed...), err
}

// isArchive looks for the mark of a tar, or of gzip or zstd.
func isArchive(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var head [262]byte
	_, _ = file.ReadAt(head[:], 0) // a shorter file leaves zeros
	return string(head[257:]) == "ustar" || compression.Detect(head[:]) != compression.None
}
