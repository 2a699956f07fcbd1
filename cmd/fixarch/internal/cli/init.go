package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/kubeadm"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold/syncfile"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/schema"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

type initFlags struct {
	config, mirror, upstream, key, sync string
	versions, lists, platforms          []string
	archive, archiveKey, ca             string
	add, flatten, keepHost              bool
	plainHTTP, dropMissing              bool
}

// configFlag is what a suggested command needs in order to find the same file.
func (f initFlags) configFlag() string {
	if f.config == defaultConfig {
		return ""
	}
	return " --config " + f.config
}

// mirrorFlag is what a suggested command needs in order to name the same mirror, with the shell kept off its variables.
func (f initFlags) mirrorFlag() string {
	if strings.Contains(f.mirror, "$") {
		return "--mirror '" + f.mirror + "'"
	}
	return "--mirror " + cmp.Or(f.mirror, "MIRROR")
}

// releasePlatformFlag is what a suggested command needs in order to require of a list what --kubernetes would.
func (f initFlags) releasePlatformFlag() string {
	if f.add && len(f.platforms) == 0 {
		return ""
	}
	return " --platform " + cmp.Or(strings.Join(f.platforms, ","), "amd64,arm64,others")
}

func (a *app) initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write an images.yaml for a Kubernetes release, a list of images, a sync file or an archive",
		Long: `Init writes a commented images.yaml that publishes as it is, and its JSON Schema
for editors. It contacts nobody, and never writes over a file: --add appends
what an existing one lacks, and gives a new tag the patch and other settings of
the tag before it, or says that it has not.

Behind an air gap, --from-archive writes images.yaml, its lock and the public key
from what fixarch export wrote, and prints the key's fingerprint. With --add it
follows an update.`,
		Example: `  fixarch init --kubernetes v1.34.3 --mirror registry.example.com/k8s --key cosign.key
  fixarch init --add --kubernetes v1.35.0
  kubeadm config images list | fixarch init --from-list - --mirror oci:./mirror
  fixarch init --from-sync regsync.yaml
  fixarch init --from-archive mirror.tar --mirror node:5000/k8s --ca tls/ca.crt
  fixarch init --add --from-archive update.tar`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := a.initRequest(cmd.Context(), f)
			if err != nil {
				return err
			}
			switch {
			case f.sync != "":
				return a.translateSync(f, request)
			case f.add && f.archive != "":
				return a.followArchive(cmd.Context(), f, request)
			case f.add:
				return a.extendConfig(f, request)
			case f.mirror == "":
				return usage("say where the images go, with --mirror host[/prefix] or --mirror oci:./mirror")
			case f.archive != "":
				return a.initFromArchive(cmd.Context(), f, request)
			}
			result, err := scaffold.New(request)
			if err != nil {
				return usage("%w", err)
			}
			return a.writeConfig(f, result)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.config, "config", "c", defaultConfig, "the `file` to write, or - for standard output")
	flags.StringVar(&f.mirror, "mirror", "",
		"the `registry` that images go to, as host[/prefix] or oci:DIR; a '${VARIABLE}' in it stays one")
	flags.StringSliceVar(&f.versions, "kubernetes", nil, "add kubeadm's images for this `version`; repeatable")
	flags.StringArrayVar(&f.lists, "from-list", nil, "add the images in "+listHelp)
	flags.StringVar(&f.sync, "from-sync", "", "translate this regsync or skopeo sync `file` (- for standard input)")
	flags.StringVar(&f.archive, "from-archive", "",
		"write the files of a site from this export `file`, or any of its parts")
	flags.StringVar(&f.archiveKey, "archive-key", "",
		"the public `key` that must have signed the archive (default: the one that it brings)")
	flags.BoolVar(&f.dropMissing, "drop-missing", false,
		"with --add and --from-archive, take out the names that the archive lacks")
	flags.StringVar(&f.ca, "ca", "", "trust the CA in this `file` for the mirror's host")
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "reach the mirror's host without TLS")
	flags.StringSliceVar(&f.platforms, "platform", nil, "require this `platform`, "+
		"or with the word others keep the rest too; repeatable "+
		"(default: others for a list; amd64, arm64 and others for a release)")
	flags.StringVar(&f.upstream, "upstream", "", "the `host[/prefix]` that stands in for registry.k8s.io")
	flags.StringVar(&f.key, "key", "", "sign with this `key`: a file, env://NAME or a KMS URI")
	flags.BoolVar(&f.flatten, "flatten", false,
		"keep only the last path element of names, for a registry without nesting")
	flags.BoolVar(&f.keepHost, "keep-host", false, "start each name with its source's host")
	flags.BoolVar(&f.add, "add", false, "append to the existing file, and keep its comments")
	return cmd
}

func (f initFlags) check() error {
	switch {
	case f.flatten && f.keepHost:
		return usage("--flatten would take the host out of each name again: leave it or --keep-host out")
	case f.ca != "" && f.plainHTTP:
		return usage("--plain-http turns TLS off, so --ca would not be used: choose one")
	case f.dropMissing && (!f.add || f.archive == ""):
		return usage("--drop-missing goes with --add and --from-archive")
	case f.archive != "":
		return f.checkForArchive()
	case f.archiveKey != "":
		return usage("--archive-key goes with --from-archive")
	case f.sync == "" && len(f.versions)+len(f.lists) == 0:
		return usage("say which images to mirror, with --kubernetes VERSION, --from-list FILE, --from-sync FILE " +
			"or --from-archive FILE")
	case f.sync != "" && (f.ca != "" || f.plainHTTP):
		return usage("--from-sync takes the registries' settings from the sync file: leave out --ca and --plain-http")
	case f.sync != "" && (f.add || f.flatten || f.upstream != "" || len(f.versions)+len(f.lists) > 0):
		return usage("--from-sync writes a new file with the sync file's own images and names, so it does not go " +
			"with --add, --flatten, --upstream, --kubernetes or --from-list: add more images afterwards with --add")
	}
	return nil
}

func (f initFlags) checkForArchive() error {
	switch {
	case f.config == "-":
		return usage("--from-archive writes a lock and a key beside the file: name it with --config")
	case f.sync+f.upstream+f.key != "" || f.flatten || f.keepHost || len(f.versions)+len(f.lists)+len(f.platforms) > 0:
		return usage("--from-archive takes the images, their names and the key from the archive, so it does not go " +
			"with --kubernetes, --from-list, --from-sync, --platform, --upstream, --key, --flatten or --keep-host")
	}
	return nil
}

// checkAccess sees that --ca and --plain-http have a host to apply to.
func (f initFlags) checkAccess(mirror config.Mirror) error {
	host, _, _ := strings.Cut(f.mirror, "/")
	if f.add || f.ca == "" && !f.plainHTTP || mirror.Layout == "" && !strings.Contains(host, "$") {
		return nil
	}
	return usage("--ca and --plain-http are for a registry's host: write it out in --mirror")
}

func (a *app) initRequest(ctx context.Context, f initFlags) (r scaffold.Request, err error) {
	r = scaffold.Request{File: f.config, Key: f.key, Flatten: f.flatten, KeepHost: f.keepHost}
	r.CA, r.PlainHTTP = f.ca, f.plainHTTP
	if err := f.check(); err != nil {
		return r, err
	}
	for _, version := range f.versions {
		release, err := a.findRelease(ctx, f, version)
		if err != nil {
			return r, err
		}
		r.Releases = append(r.Releases, release)
	}
	unset, err := r.SetMirror(f.mirror, os.LookupEnv)
	if err != nil && f.mirror != "" {
		return r, usage("--mirror: %w", err)
	}
	if err := f.checkAccess(r.Mirror); err != nil {
		return r, err
	}
	if len(unset) > 0 && !f.add {
		a.report("set %s before you run a command on the file", strings.Join(unset, " and "))
	}
	if r.Upstream, err = config.ParseMirror(f.upstream); err != nil && f.upstream != "" {
		return r, usage("--upstream: %w", err)
	}
	r.Platforms.Others = slices.Contains(f.platforms, "others")
	named := slices.DeleteFunc(f.platforms, func(p string) bool { return p == "others" })
	if r.Platforms.Required, err = parsePlatforms(named); err != nil {
		return r, err
	}
	r.Images, err = a.readInitLists(f)
	return r, err
}

func (a *app) readInitLists(f initFlags) (all []config.Reference, err error) {
	var empty []string
	for _, name := range f.lists {
		refs, _, err := a.readList("--from-list", name)
		switch {
		case errors.Is(err, workload.ErrNoImage):
			empty = append(empty, displayName(name))
		case err != nil:
			return nil, err
		}
		all = append(all, refs...)
	}
	return all, a.checkEmptyLists(empty, len(all)+len(f.versions))
}

func (a *app) findRelease(ctx context.Context, f initFlags, version string) (kubernetes.Release, error) {
	into := f.mirrorFlag() + f.configFlag()
	if f.add {
		into = "--add" + f.configFlag()
	}
	for name, list := range map[string]string{"k3s": "k3s-images.txt", "rke2": "rke2-images-all.linux-amd64.txt"} {
		if strings.Contains(version, name) {
			return kubernetes.Release{}, usage("%s does not run kubeadm's images. "+
				"Download %s from the assets of its release %s, and run:\n  fixarch init --from-list %[2]s %[4]s",
				name, list, version, into)
		}
	}
	release, err := kubernetes.Parse(version)
	if err != nil {
		return release, usage("--kubernetes: %w", err)
	}
	release, warning := kubeadm.Complete(ctx, release)
	if warning != "" {
		a.report("warning: %s", warning)
	}
	if !release.Known() {
		return release, usage("this fixarch does not know the images of Kubernetes %s. "+
			"Take them from that release's own kubeadm:\n"+
			"  kubeadm config images list --kubernetes-version %[1]s | fixarch init --from-list - %s",
			release.Version, into+f.releasePlatformFlag())
	}
	return release, nil
}

func (a *app) writeConfig(f initFlags, result scaffold.Result) error {
	if f.config == "-" {
		a.reportAll(result.Notes)
		_, err := a.stdout.Write(result.Content)
		return err
	}
	err := createWithFolders(f.config, result.Content)
	if errors.Is(err, fs.ErrExist) {
		return usage("%s exists already: extend it with --add, or name another file with --config", f.config)
	}
	if err != nil {
		return usage("%w", err)
	}
	err = safefile.Create(filepath.Join(filepath.Dir(f.config), scaffold.SchemaFile), schema.JSON(), 0o644)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return usage("%w", err)
	}
	if _, err := os.Stat(f.key); f.key != "" && err != nil && !strings.Contains(f.key, "://") {
		result.Notes = append(result.Notes,
			fmt.Sprintf("the key does not exist yet: make it with `fixarch keygen --key %s`", f.key))
	}
	result.Notes = append(result.Notes, f.caNotes()...)
	return a.announce(result,
		fmt.Sprintf("Wrote %s. Images in it: %d. Next: fixarch publish%s", f.config, result.Added, f.configFlag()))
}

// readExisting gives the file that --add changes.
func (a *app) readExisting(f initFlags) ([]byte, error) {
	if f.config == "-" {
		return nil, usage("--add changes a file: name it with --config")
	}
	existing, err := a.readFile(f.config, "--add")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usage("%w; leave --add out to write a new file", err)
	}
	return existing, err
}

func (a *app) extendConfig(f initFlags, request scaffold.Request) error {
	existing, err := a.readExisting(f)
	if err != nil {
		return err
	}
	result, err := scaffold.Extend(existing, request, os.LookupEnv)
	if err != nil {
		return usage("%w", err)
	}
	done := fmt.Sprintf("Images added to %s: %d.", f.config, result.Added)
	if result.Added == 0 {
		return a.announce(result, done)
	}
	if err := safefile.WriteBytes(f.config, result.Content); err != nil {
		return usage("%w", err)
	}
	return a.announce(result, done+" Next: fixarch publish"+f.configFlag())
}

func (a *app) reportAll(notes []string) {
	for _, note := range notes {
		a.report("%s", note)
	}
}

func (a *app) announce(result scaffold.Result, done string) error {
	a.reportAll(result.Notes)
	_, err := fmt.Fprintln(a.stdout, text.Inert(done))
	return err
}

// translateSync is init --from-sync.
func (a *app) translateSync(f initFlags, request scaffold.Request) error {
	data, err := a.readFile(f.sync, "--from-sync")
	if err != nil {
		return err
	}
	translation, err := syncfile.Read(data, syncfile.Options{
		Mirror: request.Mirror, KeepHost: f.keepHost, LookupEnv: os.LookupEnv, ReadDir: os.ReadDir,
	})
	if translation != nil {
		a.reportRemarks(f.sync, translation.Notes)
	}
	if err != nil {
		return usage("--from-sync %s: %w", f.sync, err)
	}
	result, err := scaffold.FromSync(request, translation)
	if bad, ok := errors.AsType[*config.Error](err); ok {
		return usage("--from-sync %s: its entries do not make a valid images.yaml: %s", f.sync, bad.Problems[0].Message)
	}
	if err := a.writeConfig(f, result); err != nil {
		return err
	}
	for name, content := range translation.Certificates {
		name = filepath.Join(filepath.Dir(f.config), name)
		if existing, _ := os.ReadFile(name); string(existing) == content {
			continue
		}
		if err := safefile.Create(name, []byte(content), 0o644); err != nil {
			return usage("%s names a certificate that could not be written: %w", f.config, err)
		}
		a.report("wrote the certificate %s", name)
	}
	return nil
}
