package gobuild

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/zip"

	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// location is where a program lies in its repository. Folders are relative to its root.
type location struct {
	moduleDir, packageDir string
	// arguments name the program to `go build`, in moduleDir.
	arguments []string
	// inWorkspace means that Go finds a go.work from moduleDir.
	inWorkspace bool
}

var plainPath = regexp.MustCompile(`^[\w./+-]+$`)

// locate finds a program in its repository. It looks only at regular files with plain names, so it follows no link
// out of the tree.
func locate(tree fs.FS, p *Binary) (location, error) {
	var files []string
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "vendor", "testdata"}, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular() && plainPath.MatchString(name):
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		return location{}, err
	}
	// The shallowest of several candidates wins.
	slices.SortStableFunc(files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	if p.Path == looseFiles {
		return locateLooseFiles(files, p)
	}
	for _, name := range files {
		if path.Base(name) != "go.mod" {
			continue
		}
		content, err := fs.ReadFile(tree, name)
		if err != nil {
			return location{}, err
		}
		if modfile.ModulePath(content) == p.Module() {
			dir := path.Dir(name)
			return location{
				moduleDir: dir, packageDir: path.Join(dir, strings.TrimPrefix(p.Path, p.Module())),
				arguments: []string{p.Path}, inWorkspace: hasWorkspace(files, dir),
			}, nil
		}
	}
	return location{}, fault.Refuse("the repository has no module %s at that commit: check `source`", p.Module())
}

// locateLooseFiles takes the file whose path ends most like the one that held the function main.
func locateLooseFiles(files []string, p *Binary) (location, error) {
	mainFile, longest := "", 0
	for _, name := range files {
		if shared := sharedElements(name, p.mainFile); shared > longest {
			mainFile, longest = name, shared
		}
	}
	if mainFile == "" {
		return location{}, fault.Refuse("the repository has no file like %q at that commit: check `source`", p.mainFile)
	}
	at := location{moduleDir: path.Dir(mainFile), packageDir: path.Dir(mainFile)}
	for at.moduleDir != "." && !slices.Contains(files, path.Join(at.moduleDir, "go.mod")) {
		at.moduleDir = path.Dir(at.moduleDir)
	}
	at.inWorkspace = hasWorkspace(files, at.moduleDir)
	for _, compiled := range p.files {
		name := path.Join(at.packageDir, path.Base(compiled))
		if path.Dir(compiled) == path.Dir(p.mainFile) && path.Ext(name) == ".go" && slices.Contains(files, name) {
			at.arguments = append(at.arguments, "./"+strings.TrimPrefix(name, at.moduleDir+"/"))
		}
	}
	return at, nil
}

// hasWorkspace reports whether a folder, or one above it, has a go.work.
func hasWorkspace(files []string, dir string) bool {
	return slices.Contains(files, path.Join(dir, "go.work")) || dir != "." && hasWorkspace(files, path.Dir(dir))
}

// sharedElements counts the elements that two paths end with alike.
func sharedElements(a, b string) (n int) {
	for ; a != "." && path.Base(a) == path.Base(b); n++ {
		a, b = path.Dir(a), path.Dir(b)
	}
	return n
}

// originalRoot is where the repository lay when the program was built, or "".
// Without -trimpath that path is part of the program's bytes.
func (at location) originalRoot(p *Binary) string {
	root, found := strings.CutSuffix(path.Dir(p.mainFile), strings.TrimSuffix("/"+at.packageDir, "/."))
	if !found {
		return ""
	}
	return root
}

// moduleSum is the checksum that a folder has as a version of a module, or "" if it cannot be one.
func moduleSum(dir, moduleAtVersion string) string {
	checked, err := zip.CheckDir(dir)
	if err != nil {
		return ""
	}
	onDisk := map[string]string{}
	for _, file := range checked.Valid {
		onDisk[moduleAtVersion+filepath.ToSlash(strings.TrimPrefix(file, dir))] = file
	}
	names := slices.Collect(maps.Keys(onDisk))
	sum, _ := dirhash.Hash1(names, func(name string) (io.ReadCloser, error) { return os.Open(onDisk[name]) })
	return sum
}
