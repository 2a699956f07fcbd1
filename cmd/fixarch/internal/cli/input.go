package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/workload"
	"github.com/fixarch/fixarch/internal/document"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/platforms"
)

const (
	defaultConfig = "images.yaml"

	configHelp = "the images.yaml `file`, or - for standard input"
	lockHelp   = "the lock `file` (default: --config's name, ending in .lock)"
	listHelp   = "`file` (- for standard input): " +
		"a plain list, kubeadm's output, Kubernetes objects or a Compose file; repeatable"
)

// takeStdin claims standard input. A reader that shared it would get nothing.
func (a *app) takeStdin(forWhat string) error {
	if a.stdinTaken != "" {
		return usage("%s and %s cannot both read standard input: put one of them in a file", a.stdinTaken, forWhat)
	}
	a.stdinTaken = forWhat
	return nil
}

// readFile gives the bytes of a text file, or of standard input for -.
func (a *app) readFile(name, forWhat string) ([]byte, error) {
	from, err := a.open(name, forWhat)
	if err != nil {
		return nil, usage("%s: %w", forWhat, err)
	}
	defer from.Close()
	data, err := text.ReadAll(from)
	if err != nil {
		return nil, usage("%s: %s: %w", forWhat, displayName(name), err)
	}
	return data, nil
}

func (a *app) open(name, forWhat string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(a.stdin), a.takeStdin(forWhat)
	}
	return os.Open(name)
}

func (a *app) loadConfig(name string) (*config.Config, error) {
	if name != "-" {
		return config.Load(name)
	}
	if err := a.takeStdin("--config"); err != nil {
		return nil, err
	}
	return config.Read(a.stdin, name, os.LookupEnv)
}

func (a *app) readList(flag, name string) (refs []config.Reference, data []byte, err error) {
	if data, err = a.readFile(name, flag); err != nil {
		return nil, nil, err
	}
	refs, skipped, err := workload.Parse(data)
	a.reportSkipped(name, skipped)
	if err != nil {
		return nil, data, usage("%s %s: %w", flag, name, err)
	}
	return refs, data, nil
}

// checkEmptyLists only warns of the files with no image, such as one of roles, so long as there are other images.
func (a *app) checkEmptyLists(empty []string, others int) error {
	if len(empty) > 0 && others == 0 {
		return usage("--from-list %s: %w", strings.Join(empty, ", "), workload.ErrNoImage)
	}
	for _, name := range empty {
		a.report("warning: %s names no image", name)
	}
	return nil
}

func (a *app) reportSkipped(file string, skipped []workload.Skipped) {
	for _, s := range skipped {
		a.report("%s:%d: %.200q is not taken as an image, because %s", displayName(file), s.Line, s.Text, s.Reason)
	}
}

func (a *app) reportRemarks(file string, remarks []document.Remark) {
	for _, remark := range remarks {
		a.report("%s:%d: %s", displayName(file), remark.Line, remark.Message)
	}
}

func displayName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}

func parsePlatforms(texts []string) (parsed []platforms.Platform, err error) {
	for _, text := range texts {
		p, err := platforms.Parse(text)
		if err != nil {
			return nil, usage("--platform: %w", err)
		}
		if !slices.ContainsFunc(parsed, p.Is) {
			parsed = append(parsed, p)
		}
	}
	return parsed, nil
}

// choice is a flag that takes one of a few words. The first is its default.
type choice struct {
	value string
	words []string
}

func addChoice(cmd *cobra.Command, name, short, help string, words ...string) *choice {
	c := &choice{words[0], words}
	cmd.Flags().VarP(c, name, short, fmt.Sprintf("%s: %s", help, strings.Join(words, ", ")))
	complete := cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // the flag exists
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "word" }

func (c *choice) Set(text string) error {
	if !slices.Contains(c.words, text) {
		return errors.New("choose one of " + strings.Join(c.words, ", "))
	}
	c.value = text
	return nil
}
