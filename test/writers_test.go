package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// A store writes only through these names: the type, the one way to get it, and its methods.
var writing = []string{"Writer", "PutBlob", "PutManifest", "SweepLayout"}

func isUnder(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

// reachesWriter lists what a file says of a store's writer. Writer also names
// types of the standard library, so there it counts only as a call or as the store's.
func reachesWriter(file *ast.File) (names []string) {
	isOurs := func(selector *ast.SelectorExpr) bool {
		qualifier, _ := selector.X.(*ast.Ident)
		return qualifier == nil || qualifier.Name == "store" ||
			!slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool {
				return filepath.Base(strings.Trim(spec.Path.Value, `"`)) == qualifier.Name
			})
	}
	ast.Inspect(file, func(node ast.Node) bool {
		selector, ok := node.(*ast.SelectorExpr)
		if ok && slices.Contains(writing, selector.Sel.Name) && isOurs(selector) {
			names = append(names, selector.Sel.Name)
		}
		return true
	})
	return names
}

func TestOnlyApplyReachesAWriter(t *testing.T) {
	listed, err := rig.Go(rig.Root(), nil, "list", "-f", `{{.ImportPath}} {{join .GoFiles " "}}`, "./pipeline/...")
	if err != nil {
		t.Fatal(err)
	}
	var inApply int
	for line := range strings.Lines(listed) {
		words := strings.Fields(line)
		pkg := strings.TrimPrefix(words[0], module)
		for _, name := range words[1:] {
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(rig.Root(), pkg, name), nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			switch found := reachesWriter(file); {
			case isUnder(pkg, "pipeline/internal/apply"):
				inApply += len(found)
			case len(found) > 0 && !isUnder(pkg, "pipeline/internal/store"):
				t.Errorf("%s/%s uses %s, which only apply may", pkg, name, found[0])
			}
		}
	}
	if inApply == 0 {
		t.Error("no use of a writer was seen in apply: have the names changed?")
	}
}
