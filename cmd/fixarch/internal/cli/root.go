// Package cli is fixarch's command line: one file for each command, and what they share.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// The exit codes.
const (
	exitDone        = 0
	exitFaulty      = 1
	exitUsage       = 2
	exitFailed      = 3
	exitWouldWrite  = 4
	exitInterrupted = 130
)

// app is one run of the program.
type app struct {
	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	// started is false while cobra may still refuse the command line.
	started bool
	// code is the exit code that a report calls for.
	code int
	// stdinTaken names what has read standard input.
	stdinTaken string
	// fromEnvironment names the flags that variables have set.
	fromEnvironment []string

	cacheDir string
	jobs     int
}

// Run runs one command, and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{args: withDefaultConfig(args), stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(a.args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return a.code
	case ctx.Err() != nil:
		a.report("interrupted; every tag is whole, and the next run does what is left")
		return exitInterrupted
	case !a.started:
		a.report("%s\nRun `%s --help` for usage.", strings.TrimSpace(err.Error()), cmd.CommandPath())
		return exitUsage
	}
	a.report("%v", err)
	if errors.As(err, new(*pipeline.UsageError)) || errors.As(err, new(*config.Error)) {
		a.reportVariables(err.Error())
		return exitUsage
	}
	return exitFailed
}

// reportVariables explains each flag that a message names and that the user has not typed.
func (a *app) reportVariables(message string) {
	words := strings.FieldsFunc(message, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) })
	for _, flag := range a.fromEnvironment {
		if slices.Contains(words, "--"+flag) {
			a.report("--%s is set by %s in the environment", flag, variableOf(flag))
		}
	}
}

func variableOf(flag string) string {
	return "FIXARCH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// report writes a message on standard error.
func (a *app) report(format string, args ...any) {
	message := "fixarch: " + text.Inert(fmt.Sprintf(format, args...))
	if isTerminal(a.stderr) {
		// Wrapping can bring a workflow command to the start of a line.
		message = text.Inert(wrapMessage(message, width(a.stderr)))
	}
	_, _ = fmt.Fprintln(a.stderr, message)
}

func usage(format string, args ...any) error {
	return &pipeline.UsageError{Err: fmt.Errorf(format, args...)}
}

// withDefaultConfig lets --config stand without a value.
func withDefaultConfig(args []string) []string {
	args = append([]string{}, args...)
	if at := slices.Index(args, "--config"); at >= 0 && (at == len(args)-1 || strings.HasPrefix(args[at+1], "--")) {
		args[at] = "--config=" + defaultConfig
	}
	return args
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "fixarch",
		Short: "Publish container mirrors on which every platform really runs",
		Long: `fixarch finds the platforms of a container image that would not start, from its
executables, libraries and scripts. It relabels, patches or rebuilds them, and
publishes a signed mirror.

Each flag can also be set as FIXARCH_<FLAG>, such as FIXARCH_CACHE_DIR.

Exit codes: 0 done; 1 an image is faulty; 2 bad flags or a bad images.yaml;
3 a registry, the network, the builder or the signer failed, or a source does
not exist; 4 with --exit-code, a publish would write something, or diff found
a difference.`,
		Example: `  fixarch audit registry.k8s.io/etcd:3.4.13-0
  fixarch init --kubernetes v1.34.3 --mirror registry.example.com/k8s
  fixarch publish --config images.yaml`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			flags := cmd.Flags()
			err := cmp.Or(refuseRepeats(flags, a.args), a.setFromEnvironment(flags), cmd.ValidateRequiredFlags())
			a.started = err == nil
			return err
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetHelpFunc(showHelp)
	root.SetVersionTemplate(versionLine())
	root.PersistentFlags().StringVar(&a.cacheDir, "cache-dir", "",
		"`folder` for layers' facts and blobs in transit (default: the user's cache folder)")
	root.PersistentFlags().IntVar(&a.jobs, "jobs", 64, "images to work on at once")
	root.AddCommand(
		a.publishCommand(), a.planCommand(), a.auditCommand(), a.verifyCommand(), a.initCommand(), a.configureCommand(),
		a.rewriteCommand(), a.rollbackCommand(), a.pruneCommand(), a.exportCommand(), a.importCommand(),
		a.listCommand(), a.diffCommand(), a.serveCommand(), a.mergeCommand(), a.keygenCommand(), a.versionCommand(),
	)
	return root
}

// setFromEnvironment fills the flags that were not typed. A repeatable one takes values separated by commas.
func (a *app) setFromEnvironment(flags *pflag.FlagSet) error {
	environment := viper.NewWithOptions(viper.EnvKeyReplacer(strings.NewReplacer("-", "_")))
	environment.SetEnvPrefix("fixarch")
	environment.AutomaticEnv()
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || flag.Name == "help" || !environment.IsSet(flag.Name) {
			return
		}
		a.fromEnvironment = append(a.fromEnvironment, flag.Name)
		values := []string{environment.GetString(flag.Name)}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = strings.Split(values[0], ",")
		}
		for _, value := range values {
			if err := flags.Set(flag.Name, strings.TrimSpace(value)); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", variableOf(flag.Name), err))
			}
		}
	})
	return errors.Join(failures...)
}

// refuseRepeats fails if a flag that takes one value was given two, of which pflag would keep the last in silence.
func refuseRepeats(flags *pflag.FlagSet, args []string) error {
	again := pflag.NewFlagSet("", pflag.ContinueOnError)
	again.SetOutput(io.Discard)
	again.AddFlagSet(flags)
	seen := map[string]string{}
	var repeated error
	// The arguments have been parsed once already, and this pass sets nothing.
	_ = again.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_, repeatable := flag.Value.(pflag.SliceValue)
		if earlier, found := seen[flag.Name]; found && earlier != value && !repeatable {
			repeated = fmt.Errorf("--%s is given twice, and takes one value: keep one of the two", flag.Name)
		}
		seen[flag.Name] = value
		return repeated
	})
	return repeated
}
