package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/cloud"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/progress"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload/rewrite"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/recipes/buildkit"
)

// job has the flags and the wiring of a command that works on images.
type job struct {
	*output
	options             pipeline.Options
	config, lock, shard string
	verbose             bool
	builderSocket       string
	progress            *choice
}

func (a *app) newJob(cmd *cobra.Command, configDefault string) *job {
	return newJobFor(newOutput(a, cmd), cmd, configDefault)
}

// newQuery is newJob for a command whose result is no report on images, and has fewer formats.
func (a *app) newQuery(cmd *cobra.Command, configDefault string) *job {
	format := addChoice(cmd, "output", "o", "the report on standard output", "text", "json", "markdown")
	return newJobFor(&output{app: a, to: a.stdout, format: format}, cmd, configDefault)
}

func newJobFor(o *output, cmd *cobra.Command, configDefault string) *job {
	j := &job{output: o}
	cmd.Flags().StringVarP(&j.config, "config", "c", configDefault, configHelp)
	cmd.Flags().DurationVar(&j.options.StallTimeout, "stall-timeout", time.Minute,
		"retry a request that makes no progress for this long")
	cmd.Flags().BoolVar(&j.verbose, "verbose", false, "write a line on standard error for each request, with no secret")
	j.progress = addChoice(cmd, "progress", "", "progress on standard error", "auto", "plain", "none")
	return j
}

func (j *job) addSelection(cmd *cobra.Command) {
	j.addOnly(cmd)
	cmd.Flags().StringVar(&j.shard, "shard", "", "work on part `I/N` of the images, with I from 0")
}

func (j *job) addOnly(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&j.options.Only, "only", nil,
		"work only on sources or names that match `pattern`, in which * is any text; repeatable")
}

func (j *job) addLock(cmd *cobra.Command) {
	cmd.Flags().StringVar(&j.lock, "lock", "", lockHelp)
}

func (j *job) addRun(cmd *cobra.Command, wanted *bool, help string) {
	cmd.Flags().BoolVar(wanted, "run", false, help)
	cmd.Flags().StringVar(&j.builderSocket, "builder-socket", "",
		"the `socket` at which to look for a running buildkitd (default: BuildKit's usual ones)")
}

// command is one of the pipeline's commands, which each have options of their own.
type command[How any] func(context.Context, *config.Config, pipeline.Options, How) (*pipeline.Report, error)

// runWithConfig is run for the config that --config names.
func runWithConfig[How any](ctx context.Context, j *job, do command[How], how How) error {
	cfg, err := j.loadConfig(j.config)
	if bad, ok := errors.AsType[*config.Error](err); ok && j.github {
		return errors.Join(err, annotateConfig(j.stderr, bad))
	}
	if err != nil {
		return err
	}
	return run(ctx, j, cfg, do, how)
}

// run does a command and shows its report.
func run[How any](ctx context.Context, j *job, cfg *config.Config, do command[How], how How) error {
	options, err := j.pipelineOptions()
	if err = cmp.Or(err, j.check()); err != nil {
		return err
	}
	daemons := filter.Map(cfg.Builders, func(b config.Builder) buildkit.Daemon { return buildkit.Daemon(b) })
	builder := buildkit.New(daemons, j.builderSocket)
	defer builder.Close()
	display := j.display()
	options.Builder = builder
	options.Events = display.Show
	result, err := do(ctx, cfg, options, how)
	display.Close()
	if result == nil {
		return err
	}
	rewrite.NoteLostPins(cfg, result)
	return errors.Join(err, j.show(result))
}

func (j *job) display() progress.Display {
	switch {
	case j.progress.value == "none", j.progress.value == "auto" && j.quiet:
		return progress.Lines(io.Discard)
	case j.progress.value == "auto" && !j.verbose && isTerminal(j.stderr) && os.Getenv("TERM") != "dumb":
		return progress.Bars(j.stderr, func() int { return width(j.stderr) })
	}
	return progress.Lines(j.stderr)
}

func (j *job) pipelineOptions() (options pipeline.Options, err error) {
	options = j.options
	options.Jobs = j.jobs
	options.Version = version()
	options.CacheDir = j.cacheDir
	options.Keyring = &keyring{app: j.app}
	options.Keychain = cloud.Keychain{}
	options.CreateRepository = cloud.Keychain{}.CreateRepository
	if j.verbose {
		var oneAtATime sync.Mutex
		options.Requests = func(line string) {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			j.report("%s", line)
		}
	}
	if j.stdinTaken == "" {
		options.Stdin = j.stdin
	}
	if dir, err := os.UserCacheDir(); err == nil && options.CacheDir == "" {
		options.CacheDir = filepath.Join(dir, "fixarch")
	}
	options.Lock = lockFile(j.config, j.lock)
	if j.jobs < 1 || options.StallTimeout <= 0 {
		return options, usage("--jobs and --stall-timeout must be more than 0")
	}
	if j.shard != "" {
		s := &options.Shard
		_, err := fmt.Sscanf(j.shard, "%d/%d", &s.Index, &s.Count)
		if err != nil || s.Count < 1 || fmt.Sprint(s.Index, "/", s.Count) != j.shard {
			return options, usage("--shard %q: write it as I/N, like 0/4", j.shard)
		}
	}
	return options, nil
}
