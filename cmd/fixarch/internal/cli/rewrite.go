package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/rewrite"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

type rewriteFlags struct {
	config, lock             string
	write, pin, allowMissing bool
}

func (a *app) rewriteCommand() *cobra.Command {
	var f rewriteFlags
	cmd := &cobra.Command{
		Use:   "rewrite [FILE...]",
		Short: "Point Kubernetes manifests or a Compose file at the mirror",
		Long: `Rewrite changes the image references in Kubernetes YAML or JSON, or in a Compose
file, to their names on the mirror, and leaves every other byte as it is. A tag
stays a tag, and a digest becomes the one that was published. It reads only
images.yaml and the lock, and contacts nobody. With no FILE it reads standard
input. An image that is not mirrored gives exit code 1 and no output.`,
		Example: `  helm template app ./chart | fixarch rewrite | kubectl apply -f -
  fixarch rewrite --write --pin deployment.yaml compose.yaml`,
		RunE: func(_ *cobra.Command, files []string) error { return a.rewrite(f, files) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.config, "config", "c", defaultConfig, configHelp)
	flags.StringVar(&f.lock, "lock", "", lockHelp)
	flags.BoolVar(&f.write, "write", false, "edit the files in place; if one of them has a problem, none is changed")
	flags.BoolVar(&f.pin, "pin", false, "add the published digest to every reference")
	flags.BoolVar(&f.allowMissing, "allow-missing", false, "leave images that are not mirrored as they are, and warn")
	return cmd
}

// rewritten is one file's old and new content.
type rewritten struct {
	rewrite.Result
	name string
	old  []byte
}

func (a *app) rewrite(f rewriteFlags, names []string) error {
	if len(names) == 0 {
		names = []string{"-"}
	}
	if f.write && slices.Contains(names, "-") {
		return usage("--write edits files: name them, or leave it out to read standard input")
	}
	cfg, err := a.loadConfig(f.config)
	if err != nil {
		return err
	}
	if cfg.Mirror.Host == "" {
		return usage("the mirror is a folder, which nodes cannot pull from: set `mirror` to a registry")
	}
	mirror, err := a.loadMirror(cfg, f.lock)
	if err != nil {
		return err
	}
	var files []rewritten
	var contents [][]byte
	var problems []error
	missing := 0
	for _, name := range names {
		file, err := a.rewriteFile(mirror, name, f)
		files = append(files, file)
		contents = append(contents, file.Content)
		problems = append(problems, err)
		missing += len(file.Missing)
	}
	switch err := errors.Join(problems...); {
	case err != nil:
		return err
	case missing > 0 && !f.allowMissing:
		how := "with `fixarch init --add --from-list FILE` and run `fixarch publish`"
		if cfg.Imported {
			how = "outside and follow the new archive with `fixarch init --add --from-archive FILE`"
		}
		a.report("nothing is written, because references are not mirrored: %d. Add them %s, or use --allow-missing",
			missing, how)
		a.code = exitFaulty
		return nil
	case f.write:
		return a.writeRewritten(files)
	}
	_, err = a.stdout.Write(rewrite.Join(contents))
	return err
}

// loadMirror reads the lock, which may be absent unless --lock names it.
func (a *app) loadMirror(cfg *config.Config, lockFlag string) (*rewrite.Mirror, error) {
	locked, err := pipeline.ReadLock(lockFile(cfg.File, lockFlag))
	absent := errors.Is(err, fs.ErrNotExist) && lockFlag == ""
	if err != nil && !absent {
		return nil, usage("%w", err)
	}
	mirror, err := rewrite.NewMirror(cfg, locked, !absent)
	if err != nil {
		return nil, usage("%w", err)
	}
	if absent {
		a.report("warning: there is no lock, so the mirror is taken to hold every tag that %s lists",
			displayName(cfg.File))
	}
	return mirror, nil
}

// lockFile is the one that --lock names, or else the config's own. A config on standard input has none.
func lockFile(configFile, lockFlag string) string {
	if lockFlag != "" || configFile == "" || configFile == "-" {
		return lockFlag
	}
	return strings.TrimSuffix(configFile, filepath.Ext(configFile)) + ".lock"
}

func (a *app) rewriteFile(mirror *rewrite.Mirror, name string, f rewriteFlags) (rewritten, error) {
	data, err := a.readFile(name, "the manifests")
	if err != nil {
		return rewritten{}, err
	}
	result, err := mirror.File(data, f.pin)
	// Missing images come first, since one of them may be why the file cannot be changed.
	if err != nil && (f.allowMissing || len(result.Missing) == 0) {
		return rewritten{}, usage("%s: %w", displayName(name), err)
	}
	a.reportSkipped(name, result.Skipped)
	a.reportRemarks(name, slices.Concat(result.Notes, result.Missing))
	return rewritten{Result: result, name: name, old: data}, nil
}

// writeRewritten puts back the files that it has changed if a later one cannot be written.
func (a *app) writeRewritten(files []rewritten) error {
	changed := slices.DeleteFunc(files, func(file rewritten) bool { return file.Changed == 0 })
	references := 0
	for i, file := range changed {
		references += file.Changed
		err := safefile.WriteBytes(file.name, file.Content)
		if err == nil {
			continue
		}
		for _, done := range changed[:i] {
			err = errors.Join(err, safefile.WriteBytes(done.name, done.old))
		}
		return usage("%s cannot be written, so no file is changed: %w", file.name, err)
	}
	_, err := fmt.Fprintf(a.stdout, "References changed: %d. Files changed: %d.\n", references, len(changed))
	return err
}
