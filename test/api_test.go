package test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

var recordAPI = flag.String("record-api", "", "record this checkout under testdata/api, as the `release` of that name")

// breaks has, for each release, all that apidiff may find incompatible.
var breaks = map[string][]string{
	"871a32d": {"./pipeline.ExportOptions: old is comparable, new is not"},
	"f3dc01f": nil,
}

// aliases are the exported types that an internal package declares. apidiff takes such a move for a change, and
// does not look inside the type, so TestTheReleasedFieldsAreKept does.
var aliases = map[reflect.Type]string{
	reflect.TypeFor[pipeline.Action]():      "Action",
	reflect.TypeFor[pipeline.Build]():       "Build",
	reflect.TypeFor[pipeline.PatchRecord](): "PatchRecord",
	reflect.TypeFor[pipeline.PatchedBase](): "PatchedBase",
	reflect.TypeFor[pipeline.PatchedFile](): "PatchedFile",
	reflect.TypeFor[pipeline.Platform]():    "Platform",
	reflect.TypeFor[pipeline.Signer]():      "Signer",
	reflect.TypeFor[pipeline.UsageError]():  "UsageError",
	reflect.TypeFor[pipeline.Verifier]():    "Verifier",
	reflect.TypeFor[pipeline.Trial]():       "Trial",
}

var qualifiedName = regexp.MustCompile(`[\w./-]+\.\w+`)

// asExported spells the types of package pipeline by their exported names alone.
func asExported(text string) string {
	return qualifiedName.ReplaceAllStringFunc(text, func(name string) string {
		for declared, alias := range aliases {
			if name == declared.String() || name == declared.PkgPath()+"."+declared.Name() {
				return alias
			}
		}
		return strings.TrimPrefix(name, module+"pipeline.")
	})
}

func TestTheReleasedGoAPIIsKept(t *testing.T) {
	now := exportAPI(t)
	if *recordAPI != "" {
		WriteFiles("testdata/api", Data(*recordAPI+".gz", Gzip(Must(os.ReadFile(now)))))
	}
	for release, want := range breaks {
		packed := bytes.NewReader(Must(os.ReadFile("testdata/api/" + release + ".gz")))
		released := filepath.Join(t.TempDir(), release)
		Check(os.WriteFile(released, Must(io.ReadAll(Must(gzip.NewReader(packed)))), 0o600))
		var got []string
		for line := range strings.Lines(apidiff(t, "", "-incompatible", released, now)) {
			_, change, _ := strings.Cut(strings.TrimSpace(line), ": changed from ")
			if from, to, changed := strings.Cut(asExported(change), " to "); !changed || from != to {
				got = append(got, strings.TrimSpace(strings.TrimPrefix(line, "- ")))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("since %s, these changes break programs:\n%s\nand only %q may", release, strings.Join(got, "\n"), want)
		}
	}
}

// exportAPI writes what apidiff compares. An overlay of go.mod hides the packages that no program can import.
func exportAPI(t *testing.T) (file string) {
	dir, goMod := t.TempDir(), filepath.Join(rig.Root(), "go.mod")
	hidden := "\nignore (\n./cmd\n./test\ninternal\n)\n"
	overlay := map[string]map[string]string{"Replace": {goMod: filepath.Join(dir, "go.mod")}}
	WriteFiles(dir, Data("go.mod", append(Must(os.ReadFile(goMod)), hidden...)), Data("overlay", Must(json.Marshal(overlay))))
	file = filepath.Join(dir, "api")
	apidiff(t, "-overlay="+filepath.Join(dir, "overlay"), "-w", file, strings.TrimSuffix(module, "/"))
	return file
}

func apidiff(t *testing.T, goFlag string, args ...string) string {
	var complaints strings.Builder
	command := exec.Command(Must(rig.GoTool("apidiff")), append([]string{"-m"}, args...)...)
	command.Dir = rig.Root()
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false "+rig.BuildFlags+" "+goFlag)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("apidiff %s: %v\n%s", args, err, &complaints)
	}
	return string(output)
}

// apidiff does not see the tags that name the fields of reports and of images.yaml.
func TestTheReleasedFieldsAreKept(t *testing.T) {
	now := slices.Concat(fieldsOf(reflect.TypeFor[pipeline.Report]()), fieldsOf(reflect.TypeFor[config.Config]()))
	for declared := range aliases {
		now = slices.Concat(now, fieldsOf(declared), methodsOf(declared), methodsOf(reflect.PointerTo(declared)))
	}
	now = slices.Compact(slices.Sorted(slices.Values(now)))
	if *recordAPI != "" {
		WriteFiles("testdata/api", Data("fields.txt", []byte(strings.Join(now, ""))))
	}
	for line := range strings.Lines(string(Must(os.ReadFile("testdata/api/fields.txt")))) {
		if !slices.Contains(now, line) {
			t.Errorf("lost or changed: %s", line)
		}
	}
}

// methodsOf has a line for each method. An interface has their number too, since one more breaks its implementers.
func methodsOf(t reflect.Type) (lines []string) {
	for method := range t.Methods() {
		lines = append(lines, fmt.Sprintf("%s.%s %s\n", asExported(t.String()), method.Name, asExported(method.Type.String())))
	}
	if t.Kind() == reflect.Interface {
		lines = append(lines, fmt.Sprintf("%s has %d methods\n", asExported(t.String()), t.NumMethod()))
	}
	return lines
}

// fieldsOf has a line for each exported field of this module that a type leads to.
func fieldsOf(t reflect.Type) (lines []string) {
	if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
		return fieldsOf(t.Elem())
	}
	if t.Kind() != reflect.Struct || !strings.HasPrefix(t.PkgPath(), module) {
		return nil
	}
	if t.Comparable() {
		lines = append(lines, asExported(t.String())+" is comparable\n")
	}
	for _, field := range reflect.VisibleFields(t) {
		if field.IsExported() {
			lines = append(lines, fmt.Sprintf("%s.%s %s json:%q yaml:%q\n", asExported(t.String()), field.Name,
				asExported(field.Type.String()), field.Tag.Get("json"), field.Tag.Get("yaml")))
			lines = append(lines, fieldsOf(field.Type)...)
		}
	}
	return lines
}
