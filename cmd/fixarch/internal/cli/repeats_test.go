package cli

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func twoValuesOf(flag *pflag.Flag) []string {
	if words, isChoice := flag.Value.(*choice); isChoice {
		return words.words[:2]
	}
	switch flag.Value.Type() {
	case "bool":
		return []string{"true", "false"}
	case "duration":
		return []string{"1s", "2s"}
	}
	return []string{"1", "2"}
}

func TestNoFlagDropsARepeatedValue(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, cmd := range newRoot().Commands() {
		if cmd.Name() == "completion" {
			continue
		}
		command := commandWithArguments(t, cmd)
		cmd.InheritedFlags() // adds them to Flags
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
				return
			}
			args := slices.Clone(command)
			for _, value := range twoValuesOf(flag) {
				args = append(args, "--"+flag.Name+"="+value)
			}
			var output bytes.Buffer
			code := Run(t.Context(), args, strings.NewReader(""), &output, &output)
			if code != exitUsage || !strings.Contains(output.String(), "--"+flag.Name+" is given twice") {
				t.Errorf("%s: exit code %d\n%s", args, code, &output)
			}
		})
	}
}

func commandWithArguments(t *testing.T, cmd *cobra.Command) []string {
	for _, args := range append([][]string{nil, {"./absent"}, {"./absent", "./absent"}}, slices.Collect(slices.Chunk(cmd.ValidArgs, 1))...) {
		if cmd.ValidateArgs(args) == nil {
			return append([]string{cmd.Name()}, args...)
		}
	}
	t.Fatalf("no arguments are known for %s", cmd.Name())
	return nil
}

func TestOnlyADifferentValueOfASingleFlagIsARepeat(t *testing.T) {
	for line, refused := range map[string]bool{
		"publish -c a.yaml --config=b.yaml":        true,
		"--jobs 1 publish --jobs 2":                true,
		"publish -c a.yaml --config a.yaml":        false,
		"publish --recheck --recheck":              false,
		"publish --only a --only b":                false,
		"publish --only --lock --lock a":           false,
		"publish --lock a -- --lock b":             false,
		"publish --report a.json --report a.sarif": false,
	} {
		args := strings.Fields(line)
		cmd, _, err := newRoot().Find(args)
		if err != nil {
			t.Fatal(err)
		}
		cmd.InheritedFlags()
		if err := refuseRepeats(cmd.Flags(), args); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
