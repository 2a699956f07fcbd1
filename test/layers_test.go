// Package test checks the project as a whole. Its folders hold the end-to-end tests, the demo and the benchmark.
package test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

const (
	module   = "github.com/fixarch/fixarch/"
	internal = "pipeline/internal/"
)

// layers are by the longest prefix of a package's path. docs/architecture.md describes them.
var layers = map[string]int{
	"internal/elfclass":           -1,
	"platforms":                   0,
	"internal":                    0,
	"pipeline/finding":            1,
	"internal/pod":                1,
	"internal/lock":               2,
	"signing":                     2,
	"recipes":                     2,
	"recipes/buildkit":            3,
	"pipeline/config":             3,
	"internal/namespace":          4,
	"internal/facts":              4,
	"pipeline/internal":           4,
	internal + "resolve/portable": 4,
	internal + "resolve":          5,
	internal + "inspect":          6,
	internal + "plan":             6,
	internal + "repair/build":     7,
	internal + "repair":           8,
	internal + "check":            8,
	internal + "observe":          8,
	internal + "plan/guard":       7,
	internal + "prune":            9,
	internal + "airgap":           9,
	internal + "airgap/parts":     3,
	internal + "serve":            10,
	internal + "apply":            10,
	internal + "run":              11,
	"pipeline":                    12,
	"pipeline/report":             13,
	"cmd":                         14,
}

// flat are the groups whose packages may import one another.
var flat = []string{"cmd", "internal", "pipeline/internal", internal + "repair", internal + "airgap", internal + "apply"}

// owners are the only importers of the heavy libraries.
var owners = map[string]string{
	"github.com/spf13/": "cmd", "github.com/moby/buildkit": "recipes/buildkit", "github.com/sigstore/": "signing",
}

// The pure packages take values and give values, so they import nothing with which to reach further.
var (
	pure   = []string{internal + "diagnose", internal + "plan", internal + "plan/guard"}
	impure = []string{"context", "net", "net/http", "os", "os/exec", "time", module + internal + "store"}
)

func layerOf(pkg string) (group string) {
	if isUnder(pkg, "internal/testkit") {
		return ""
	}
	for prefix := range layers {
		if isUnder(pkg, prefix) && len(prefix) > len(group) {
			group = prefix
		}
	}
	return group
}

func TestPackagesImportOnlyFromBelow(t *testing.T) {
	listed, err := rig.Go(rig.Root(), nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(listed) {
		words := strings.Fields(line)
		pkg := strings.TrimPrefix(words[0], module)
		if isUnder(pkg, "test") || isUnder(pkg, "internal/testkit") {
			continue
		}
		own := layerOf(pkg)
		if own == "" {
			t.Errorf("%s is in no layer", pkg)
			continue
		}
		for _, imported := range words[1:] {
			inside, ours := strings.CutPrefix(imported, module)
			sideways := layerOf(inside) == own && slices.Contains(flat, own)
			if ours && !sideways && (layerOf(inside) == "" || layers[layerOf(inside)] >= layers[own]) {
				t.Errorf("%s imports %s", pkg, inside)
			}
			if strings.HasPrefix(inside, internal+"apply/") && own != internal+"apply" {
				t.Errorf("%s imports %s, which only apply may", pkg, inside)
			}
			if slices.Contains(pure, pkg) && slices.Contains(impure, imported) {
				t.Errorf("%s must be pure, and imports %s", pkg, imported)
			}
			for library, owner := range owners {
				if strings.HasPrefix(imported, library) && own != owner {
					t.Errorf("%s imports %s, which only %s may", pkg, imported, owner)
				}
			}
		}
	}
}

func TestTheTreeCanBeTakenIn(t *testing.T) {
	const maxFolders = 20
	if folders := fixture.Must(os.ReadDir(filepath.Join(rig.Root(), internal))); len(folders) > maxFolders {
		t.Errorf("%s has %d folders side by side: put one under its user", internal, len(folders))
	}
	architecture := string(fixture.Must(os.ReadFile(filepath.Join(rig.Root(), "docs", "architecture.md"))))
	for line := range strings.Lines(fixture.Must(rig.Go(rig.Root(), nil, "list", "-f", "{{.ImportPath}} {{.Doc}}", "./..."))) {
		path, doc, _ := strings.Cut(strings.TrimSpace(line), " ")
		pkg := strings.TrimPrefix(path, module)
		if layerOf(pkg) == "" {
			continue
		}
		if doc == "" {
			t.Errorf("%s has no package comment", pkg)
		}
		if !strings.Contains(architecture, filepath.Base(pkg)+"/") {
			t.Errorf("%s is not in the tree of docs/architecture.md", pkg)
		}
	}
}
