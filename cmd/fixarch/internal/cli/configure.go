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
ask for and images.yaml lacks. CLIENT is one of:
` + strings.Join(clients.Names(), ", ") + ".",
		Example: `  fixarch configure kubeadm
  fixarch configure containerd --runtime-version 2.1
  fixarch configure cri-o --to node-files
  fixarch configure helm --to plugins`,
		ValidArgs: clients.Names(),
		Args:      cobra.ExactArgs(1),
	}
	var request clients.Request
	file := cmd.Flags().StringP("config", "c", defaultConfig, configHelp)
	to := cmd.Flags().String("to", "",
		"write the files under this `folder`, by their paths on a node, in place of printing them")
	cmd.Flags().StringVar(&request.Kubernetes, "kubernetes", "",
		"the cluster's `version` (default: the newest kube-apiserver in the config)")
	cmd.Flags().StringVar(&request.RuntimeVersion, "runtime-version", "",
		"containerd's `version`, which decides its config format and its own pause tag")
	lock := cmd.Flags().String("lock", "",
		"the lock `file`, for kustomize and helm (default: the config's name, ending in .lock)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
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
		for i, f := range settings.Files {
			if err := a.deliver(f, *to, i, len(settings.Files)); err != nil {
				return err
			}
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

// deliver writes one of count files under a folder, or prints it if there is none.
func (a *app) deliver(f clients.File, folder string, index, count int) error {
	shown := f.Content
	switch name := filepath.Join(folder, filepath.FromSlash(f.Path)); {
	case folder != "":
		if err := createWithFolders(name, []byte(f.Content)); err != nil {
			return usage("%w; --to writes over no file, so name an empty folder", err)
		}
		shown = "Wrote " + name + "\n"
	case count > 1:
		shown = strings.Repeat("\n", min(index, 1)) + "# ---- " + f.Path + "\n" + shown
	}
	_, err := fmt.Fprint(a.stdout, text.Inert(shown))
	return err
}
