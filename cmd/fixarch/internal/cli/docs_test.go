package cli

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/fixarch/fixarch/cmd/fixarch/internal/scaffold"
	"github.com/fixarch/fixarch/cmd/fixarch/internal/schema"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/recipes/kubernetes"
)

var update = flag.Bool("update", false, "rewrite the generated files")

const checkout = "../../../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(name string) string { return string(must(os.ReadFile(filepath.Join(checkout, name)))) }

func newRoot() *cobra.Command {
	root := (&app{stdout: io.Discard, stderr: io.Discard}).root()
	root.InitDefaultCompletionCmd()
	return root
}

// sharedFlags are those that three commands or more have with the same words.
func sharedFlags(root *cobra.Command) *pflag.FlagSet {
	shared, uses := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]int{}
	for _, cmd := range root.Commands() {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if uses[wording(f)]++; uses[wording(f)] == 3 && shared.Lookup(f.Name) == nil {
				shared.AddFlag(f)
			}
		})
	}
	return shared
}

func wording(f *pflag.Flag) string { return f.Name + f.Usage + f.DefValue }

func commandReference() string {
	root := newRoot()
	shared := sharedFlags(root)
	out := fmt.Sprintf("# Commands\n\n<!-- `make generate` writes this page from the program's help. -->\n\n%s\n\n"+
		"`fixarch COMMAND --help` also has examples. Every command takes:\n\n```text\n%s```\n\n"+
		"Several commands share these:\n\n```text\n%s```\n",
		root.Long, root.PersistentFlags().FlagUsagesWrapped(110), shared.FlagUsagesWrapped(110))
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			out += "\n## fixarch completion SHELL\n\nPrint a completion script for bash, zsh, fish or powershell.\n"
			continue
		}
		out += fmt.Sprintf("\n## fixarch %s\n\n%s\n", cmd.Use, cmp.Or(cmd.Long, cmd.Short+"."))
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		var names []string
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if same := shared.Lookup(f.Name); same != nil && wording(same) == wording(f) {
				names = append(names, "`--"+f.Name+"`")
			} else {
				own.AddFlag(f)
			}
		})
		if own.HasFlags() {
			out += "\n```text\n" + own.FlagUsagesWrapped(110) + "```\n"
		}
		if len(names) > 0 {
			out += "\n" + strings.Join(text.Wrap(strings.Fields("Shared flags: "+strings.Join(names, ", ")+"."), 120), "\n") + "\n"
		}
	}
	return out
}

func TestGeneratedFiles(t *testing.T) {
	for name, want := range map[string]string{
		"docs/commands.md": commandReference(), "docs/images.schema.json": string(schema.JSON()),
	} {
		if *update {
			if err := os.WriteFile(filepath.Join(checkout, name), []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if read(name) != want {
			t.Errorf("%s is stale: run `make generate`", name)
		}
	}
}

func pages() []string {
	names := append(must(fs.Glob(os.DirFS(checkout), "docs/*.md")), must(fs.Glob(os.DirFS(checkout), "docs/*/*.md"))...)
	return append(names, "README.md", "CONTRIBUTING.md")
}

func blocks(page, language string) (all []string) {
	block := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```$")
	for _, match := range block.FindAllStringSubmatch(read(page), -1) {
		all = append(all, match[1])
	}
	return all
}

var (
	shellCommand  = regexp.MustCompile(`(?m)(?:^|\| |\$ )(?:bin/)?fixarch ([^|>#\n]+)`)
	inlineCommand = regexp.MustCompile("`fixarch ([a-z][^`]*)`")
	makeTarget    = regexp.MustCompile("(?m)(?:^|`|sudo )make ([a-z]+)")
	link          = regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor   = regexp.MustCompile(`[^\w -]`)
)

func TestEveryCommandInTheDocsParses(t *testing.T) {
	var count int
	for _, page := range pages() {
		scripts := blocks(page, "(?:sh|console)")
		if page == "docs/commands.md" { // its examples are in the help
			for _, cmd := range newRoot().Commands() {
				scripts = append(scripts, strings.ReplaceAll("\n"+cmd.Example+"\n", "\n  ", "\n"))
			}
		}
		inBlocks := shellCommand.FindAllStringSubmatch(strings.Join(scripts, ""), -1)
		for i, match := range append(inBlocks, inlineCommand.FindAllStringSubmatch(read(page), -1)...) {
			cmd, args, err := newRoot().Find(withDefaultConfig(must(shlex.Split(match[1]))))
			if cmd.InitDefaultHelpFlag(); err == nil {
				err = cmd.ParseFlags(args)
			}
			if err == nil && i < len(inBlocks) { // prose may name a command without its arguments
				err = errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags())
			}
			if count++; err != nil {
				t.Errorf("%s: fixarch %s: %v", page, match[1], err)
			}
		}
		for _, match := range makeTarget.FindAllStringSubmatch(read(page), -1) {
			if !strings.Contains(read("Makefile"), "\n"+match[1]+":") {
				t.Errorf("%s: there is no `make %s`", page, match[1])
			}
		}
	}
	if count < 50 {
		t.Errorf("only %d commands were found", count)
	}
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for _, page := range pages() {
		for _, match := range link.FindAllStringSubmatch(read(page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			if _, err := os.Stat(filepath.Join(checkout, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" && !slices.Contains(anchorsOf(target), match[2]) {
				t.Errorf("%s: %s has no heading %s", page, target, match[2])
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(read(page), -1) {
		anchors = append(anchors, "#"+strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

// A manual that grows with each feature is soon read by nobody.
func TestTheManualStaysShort(t *testing.T) {
	const most = 26_000
	var words int
	for _, page := range pages() {
		words += len(strings.Fields(read(page)))
	}
	if words > most {
		t.Errorf("the manual has %d words, and may have %d", words, most)
	}
}

func checkSchema(text string) error {
	compiler := jsonschema.NewCompiler()
	var document any
	parsed := must(jsonschema.UnmarshalJSON(bytes.NewReader(schema.JSON())))
	err := errors.Join(compiler.AddResource("schema.json", parsed), yaml.Unmarshal([]byte(text), &document))
	if err != nil {
		return err
	}
	return compiler.MustCompile("schema.json").Validate(document)
}

// A yaml block in the docs is an images.yaml, or part of one. Other YAML is marked yml.
func TestEveryConfigInTheDocsLoadsAndFitsTheSchema(t *testing.T) {
	var cronJob struct{ Data map[string]string }
	if err := yaml.Unmarshal([]byte(read("ci/kubernetes/cronjob.yaml")), &cronJob); err != nil {
		t.Fatal(err)
	}
	written := must(scaffold.New(scaffold.Request{
		Mirror: config.Mirror{Layout: "m"}, Key: "a.key",
		Releases: []kubernetes.Release{must(kubernetes.Parse("v1.34.3"))},
	}))
	configs := []string{read("images.yaml"), cronJob.Data["images.yaml"], string(written.Content)}
	for _, page := range pages() {
		configs = append(configs, blocks(page, "yaml")...)
	}
	for _, text := range configs {
		for key, value := range map[string]string{"mirror:": " m.example\n", "images:": " r.example/app:1\n"} {
			if !strings.Contains("\n"+text, "\n"+key) {
				text += key + value
			}
		}
		_, err := config.Read(strings.NewReader(text), "images.yaml", func(string) (string, bool) { return "", false })
		if err = errors.Join(err, checkSchema(text)); err != nil {
			t.Errorf("%v in:\n%s", err, text)
		}
	}
	for _, wrong := range []string{
		"images: {sorce: a}", "images: {source: a, strategy: mend}", "flatten: maybe\nimages: a",
		"images: {source: a, recipe: nginx}",
	} {
		if checkSchema("mirror: m\n"+wrong) == nil {
			t.Errorf("the schema accepts %s", wrong)
		}
	}
}

func TestTheDocsCoverEveryCodeKeyAndField(t *testing.T) {
	for _, code := range finding.Codes() {
		if !strings.Contains(read("docs/findings.md"), "\n### "+string(code)+"\n") {
			t.Errorf("docs/findings.md lacks %s", code)
		}
	}
	var walk func(page, tag string, of reflect.Type)
	walk = func(page, tag string, of reflect.Type) {
		for slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice}, of.Kind()) {
			of = of.Elem()
		}
		for i := 0; of.Kind() == reflect.Struct && i < of.NumField(); i++ {
			if name, _, _ := strings.Cut(of.Field(i).Tag.Get(tag), ","); name != "" && name != "-" {
				if walk(page, tag, of.Field(i).Type); !strings.Contains(read(page), "`"+name+"`") {
					t.Errorf("%s lacks %s", page, name)
				}
			}
		}
	}
	walk("docs/images-yaml.md", "yaml", reflect.TypeFor[config.Config]())
	walk("docs/reports.md", "json", reflect.TypeFor[pipeline.Report]())
}
