package cli

import (
	"errors"
	"regexp"

	"github.com/opencontainers/go-digest"
	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "List or delete what images.yaml no longer asks for",
		Long: `Prune lists what the lock says that fixarch published, and images.yaml no longer
asks for: dropped names, and digests past their history. With --yes it deletes
them from the mirror and its replicas, but never what another tag needs.`,
		Example: `  fixarch prune
  kubectl get nodes,pods,deploy,rs,sts,ds,jobs,cronjobs -A -o yaml | fixarch prune --keep-list - --yes
  fixarch prune --cache --yes`,
		Args: cobra.NoArgs,
	}
	var how pipeline.PruneOptions
	j := a.newJob(cmd, defaultConfig)
	j.addSelection(cmd)
	j.addLock(cmd)
	cmd.Flags().BoolVar(&how.Delete, "yes", false, "delete; without this, prune only lists")
	cmd.Flags().BoolVar(&how.Locked, "locked", false, "take the selectors' tags from the lock, and ask no upstream")
	cmd.Flags().BoolVar(&how.Cache, "cache", false, "trim the cache, and leave the mirror alone")
	lists := cmd.Flags().StringArray("keep-list", nil,
		"spare the images in `file`, in any form that --from-list takes, or - for standard input; repeatable")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if how.InUse, err = a.readKeepLists(*lists); err != nil {
			return err
		}
		if how.Cache {
			return run(cmd.Context(), j, &config.Config{}, pipeline.Prune, how)
		}
		return runWithConfig(cmd.Context(), j, pipeline.Prune, how)
	}
	return cmd
}

// mentioned matches a digest, or a reference that has a path and a tag.
var mentioned = regexp.MustCompile(
	`sha(?:256:[0-9a-f]{64}|384:[0-9a-f]{96}|512:[0-9a-f]{128})|[\w.:-]+(?:/[a-z0-9._-]+)+:\w[\w.-]*`)

// readKeepLists gives the lists' images, and every digest and full reference that they mention. Only a pod's status
// says which digest it runs, and only a node's names its pause image.
func (a *app) readKeepLists(names []string) (all []config.Reference, err error) {
	for _, name := range names {
		refs, data, err := a.readList("--keep-list", name)
		for _, found := range mentioned.FindAll(text.Decode(data), -1) {
			if ref, err := referenceIn(string(found)); err == nil {
				refs = append(refs, ref)
			}
		}
		if err != nil && (!errors.Is(err, workload.ErrNoImage) || len(refs) == 0) {
			return nil, err
		}
		all = append(all, refs...)
	}
	return filter.Distinct(all), nil
}

func referenceIn(mention string) (config.Reference, error) {
	if d, err := digest.Parse(mention); err == nil {
		return config.Reference{Digest: d}, nil
	}
	return config.ParseReference(mention)
}
