package gobuild

import (
	"cmp"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// Proof is how sure it is that a build is of the same program as the original.
type Proof string

// The proofs.
const (
	// Identical means that the same build, for the original's platform, gives the original's bytes.
	Identical Proof = "identical"
	// SameSource means that the commit or module checksum, the dependencies and the Go version are the original's.
	SameSource Proof = "same-source"
)

// Prove compares the original with the build for its own platform, and refuses with what differs.
func (p *Prepared) Prove(rebuilt *Binary) (Proof, error) {
	original := p.Original
	if rebuilt.Digest == original.Digest {
		return Identical, nil
	}
	var differences []string
	differ := func(what, was, now string) {
		if was != now {
			differences = append(differences,
				fmt.Sprintf("%s is %s, and the original's is %s", what, cmp.Or(now, "absent"), cmp.Or(was, "absent")))
		}
	}
	differ("the Go version", original.GoVersion, rebuilt.GoVersion)
	differ("the package", original.Path, rebuilt.Path)
	switch recorded := p.Source.Commit; {
	case original.Main.Sum != "":
		differ("the module's checksum", original.Main.Sum, cmp.Or(p.sum, rebuilt.Main.Sum))
	case recorded == "":
		differences = append(differences, "the bytes differ, and the original records no commit to compare")
	case !strings.HasPrefix(p.Commit, recorded):
		differ("the commit", recorded, p.Commit)
	}
	// Vendored modules have no checksums, and a project may make its vendor folder only when it builds.
	was, now := dependencies(original, original.hasSums()), dependencies(rebuilt, original.hasSums())
	both := maps.Clone(was)
	maps.Copy(both, now)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		differ("the dependency "+name, was[name], now[name])
	}
	// A label may name another commit than the program was built from, and loose files are found by their names alone.
	if len(differences) == 0 && !slices.Equal(original.mainFunctions, rebuilt.mainFunctions) {
		differences = append(differences, "the package main has other functions than the original's")
	}
	if len(differences) == 0 {
		return SameSource, nil
	}
	const maxShown = 8
	return "", fault.Refuse("the build is not of the same program: %s; check `source` and `toolchain` under `go`",
		strings.Join(text.FirstFew(differences, maxShown), "; "))
}

// dependencies describes each module by its version and checksum, after any replacement.
func dependencies(p *Binary, withSums bool) map[string]string {
	describe := func(m *debug.Module) string {
		if !withSums {
			return m.Version
		}
		return strings.TrimSpace(m.Version + " " + m.Sum)
	}
	described := map[string]string{}
	for _, dep := range p.Deps {
		switch {
		case dep.Path == p.Module():
		case dep.Replace != nil:
			described[dep.Path] = dep.Replace.Path + " " + describe(dep.Replace)
		default:
			described[dep.Path] = describe(dep)
		}
	}
	return described
}
