package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/clients"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/kubeadm"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/rewrite"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/recipes/kubernetes"
	"github.com/fixarch/fixarch/signing"
)

func (a *app) configureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "configure CLIENT",
		Short: "Print the settings that point a client at the mirror",
		Long: `Configure prints a client's settings for the mirror, with no fallback to
upstream where the client allows that. It warns of names that the client will
ask for and images.yaml lacks. With --to it writes the files, and the mirror's CA
beside them. An existing config.toml of containerd keeps its other settings.
CLIENT is one of:
` + strings.Join(clients.Names(), ", ") + ".",
		Example: `  fixarch configure kubeadm
  fixarch configure containerd --runtime-version 2.1
  fixarch configure containerd --to /
  fixarch configure cri-o --to node-files
  fixarch configure helm --to plugins
  fixarch configure kyverno --runtime-version 1.19`,
		ValidArgs: clients.Names(),
		Args:      cobra.ExactArgs(1),
	}
	var request clients.Request
	file := cmd.Flags().StringP("config", "c", defaultConfig, configHelp)
	to := cmd.Flags().String("to", "",
		"write the files under this `folder`, by their paths on a node, in place of printing them")
	replace := cmd.Flags().Bool("replace", false, "with --to, write over files that have other content")
	cmd.Flags().StringVar(&request.Kubernetes, "kubernetes", "",
		"the cluster's `version` (default: the newest kube-apiserver in images.yaml)")
	cmd.Flags().StringVar(&request.RuntimeVersion, "runtime-version", "",
		"containerd's or Kyverno's `version`, which decides the form of its settings")
	lock := cmd.Flags().String("lock", "",
		"the lock `file`, for kustomize and helm (default: --config's name, ending in .lock)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *replace && *to == "" {
			return usage("--replace goes with --to")
		}
		if request.Config, err = a.loadConfig(*file); err != nil {
			return err
		}
		request.ConfigPath = absolutePath(*file)
		request.LockPath = absolutePath(*lock)
		request.Published = func() (*rewrite.Mirror, error) { return a.loadMirror(request.Config, *lock) }
		request.PublicKey = func(ref string) ([]byte, error) { return signing.PublicKey(cmd.Context(), ref) }
		request.Complete = func(release kubernetes.Release) (kubernetes.Release, string) {
			return kubeadm.Complete(cmd.Context(), release)
		}
		settings, err := clients.Configure(args[0], request)
		if err != nil {
			return usage("%w", err)
		}
		if *to != "" {
			err = a.writeTree(settings, *to, *replace)
		} else {
			err = a.printSettings(settings)
		}
		if err != nil {
			return err
		}
		for _, warning := range settings.Warnings {
			a.report("warning: %s", warning)
		}
		return nil
	}
	return cmd
}

// absolutePath is a file's absolute path, or "" for standard input, and for no file.
func absolutePath(name string) string {
	absolute, err := filepath.Abs(name)
	if name == "" || name == "-" || err != nil {
		return ""
	}
	return absolute
}

func (a *app) printSettings(settings clients.Settings) error {
	for i, f := range settings.Files {
		shown := f.Content
		if len(settings.Files) > 1 {
			shown = strings.Repeat("\n", min(i, 1)) + "# ---- " + f.Path + "\n" + shown
		}
		if _, err := fmt.Fprint(a.stdout, text.Inert(shown)); err != nil {
			return err
		}
	}
	for _, c := range settings.Copies {
		a.report("copy %s to %s too, or let --to write all of the files", c.From, c.Path)
	}
	return nil
}
