package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/pods"
	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/pod"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [REF...]",
		Short: "Find images that would not start on their stated platforms",
		Long: `Audit judges images by their executables, and writes nothing. A REF is a
registry reference, oci:DIR[:name], or an OCI or docker save archive (- for
standard input). With --config it judges that file's sources too.

From Kubernetes objects or a Compose file, it judges each container as its
workload would start it, and also reports by workload.`,
		Example: `  fixarch audit registry.k8s.io/coredns/coredns:v1.8.0
  fixarch audit --platform linux/arm64 ./image.tar oci:./build
  kubectl get pods -A -o json | fixarch audit --platform linux/arm64 --from-list -
  fixarch audit --mirrored --config images.yaml --from-list app.yaml`,
	}
	j := a.newJob(cmd, "")
	j.addSelection(cmd)
	j.failOn = addChoice(cmd, "fail-on", "", "the least finding that gives exit code 1", "error", "warning")
	lists := cmd.Flags().StringArray("from-list", nil, "judge the images in "+listHelp)
	required := cmd.Flags().StringSlice("platform", nil, "require this `platform`, and judge no other; repeatable")
	mirrored := cmd.Flags().Bool("mirrored", false,
		"judge what the mirror serves for each reference, and not upstream or the sources in images.yaml")
	j.addLock(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var what pipeline.AuditOptions
		switch {
		case *mirrored && len(args)+len(*lists) == 0:
			return usage("--mirrored needs references or --from-list: `fixarch verify` checks the whole mirror")
		case *mirrored && (j.shard != "" || len(j.options.Only) > 0):
			return usage("--only and --shard choose among the entries of images.yaml, which --mirrored does not judge")
		case !*mirrored && j.lock != "":
			return usage("--lock says what the mirror holds: add --mirrored, or leave it out")
		case len(args)+len(*lists) == 0 && j.config == "":
			return usage("name an image, or use --config or --from-list: `fixarch audit --help` has examples")
		case j.config == "" && (j.shard != "" || len(j.options.Only) > 0):
			return usage("--only and --shard choose among the entries of images.yaml: add --config")
		}
		if what.Platforms, err = parsePlatforms(*required); err != nil {
			return err
		}
		if what.References, what.Pods, err = a.references(args, *lists); err != nil {
			return err
		}
		if *mirrored {
			return auditMirror(cmd.Context(), j, what)
		}
		if j.config == "" {
			return run(cmd.Context(), j, &config.Config{}, pipeline.Audit, what)
		}
		return runWithConfig(cmd.Context(), j, pipeline.Audit, what)
	}
	return cmd
}

func auditMirror(ctx context.Context, j *job, what pipeline.AuditOptions) error {
	j.config = cmp.Or(j.config, defaultConfig)
	cfg, err := j.loadConfig(j.config)
	if err != nil {
		return err
	}
	mirror, err := j.loadMirror(cfg, j.lock)
	if err != nil {
		return err
	}
	what.OnMirror = mirror.Serving
	return run(ctx, j, cfg, pipeline.Audit, what)
}

// references gives the images that the arguments and the lists name, and the workloads of those lists.
func (a *app) references(args, lists []string) ([]config.Reference, pod.List, error) {
	refs, err := parseArguments(args)
	if err != nil {
		return nil, pod.List{}, err
	}
	var collector pods.Collector
	var empty []string
	collector.Name(refs...)
	for _, name := range lists {
		from, err := a.open(name, "--from-list")
		if err != nil {
			return nil, pod.List{}, usage("--from-list: %w", err)
		}
		listed, skipped, err := collector.Read(name, from)
		from.Close()
		a.reportSkipped(name, skipped)
		if errors.Is(err, workload.ErrNoImage) {
			empty = append(empty, displayName(name))
		} else if err != nil {
			return nil, pod.List{}, usage("--from-list %s: %w", name, err)
		}
		refs = append(refs, listed...)
	}
	if err := a.checkEmptyLists(empty, len(refs)); err != nil {
		return nil, pod.List{}, err
	}
	return refs, collector.List(), nil
}

func parseArguments(args []string) (refs []config.Reference, err error) {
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
	return refs, nil
}

// isArchive looks for the mark of a tar, or of gzip or zstd.
func isArchive(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var head [archiveHeadBytes]byte
	_, _ = file.ReadAt(head[:], 0) // a shorter file leaves zeros
	return startsAnArchive(head[:])
}

const archiveHeadBytes = 262

func startsAnArchive(head []byte) bool {
	isTar := len(head) == archiveHeadBytes && string(head[257:]) == "ustar"
	return isTar || compression.Detect(head) != compression.None
}
