package recipes

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/opencontainers/go-digest"
)

// hashFolder is a hash of the names, execute bits and contents of the files that a
// build can see, and not of their times or owners, which differ between checkouts.
// It also returns the paths that it left out beyond .dockerignore.
func hashFolder(dir string, s Settings, ignore []string) (hash digest.Digest, exclude []string, err error) {
	exclude = []string{".git"}
	for _, name := range ignore {
		if inside, err := filepath.Rel(dir, name); err == nil && filepath.IsLocal(inside) {
			exclude = append(exclude, filepath.ToSlash(inside))
		}
	}
	digester := digest.SHA256.Digester()
	var patterns []string
	if s.Name == "" {
		dockerfile := filepath.Join(dir, cmp.Or(s.Dockerfile, "Dockerfile"))
		content, err := hashFile(dockerfile)
		if err != nil {
			return "", nil, fmt.Errorf("reading the recipe's Dockerfile: %w; check context and dockerfile", err)
		}
		_, _ = fmt.Fprintln(digester.Hash(), content)
		if patterns, err = readIgnoreFile(dockerfile+".dockerignore", filepath.Join(dir, ".dockerignore")); err != nil {
			return "", nil, err
		}
	}
	matcher, err := patternmatcher.New(append(patterns, exclude...))
	if err != nil {
		return "", nil, fmt.Errorf(".dockerignore: %w", err)
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if ignored, err := matcher.MatchesOrParentMatches(name); err != nil || ignored {
			if err == nil && entry.IsDir() && !matcher.Exclusions() {
				return fs.SkipDir
			}
			return err
		}
		content, err := describeFile(filepath.Join(dir, name), entry)
		_, _ = fmt.Fprintf(digester.Hash(), "%q %q\n", name, content)
		return err
	})
	if err != nil {
		return "", nil, fmt.Errorf("reading the recipe's folder %s: %w", dir, err)
	}
	return digester.Digest(), exclude, nil
}

// readIgnoreFile reads the first of the files that exists.
func readIgnoreFile(candidates ...string) ([]string, error) {
	for _, name := range candidates {
		if data, err := os.ReadFile(name); err == nil {
			return ignorefile.ReadAll(bytes.NewReader(data))
		}
	}
	return nil, nil
}

func describeFile(name string, entry fs.DirEntry) (string, error) {
	if entry.Type() == fs.ModeSymlink {
		target, err := os.Readlink(name)
		return "link " + target, err
	}
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() {
		return "folder", err
	}
	content, err := hashFile(name)
	return fmt.Sprintf("%t %s", info.Mode()&0o100 != 0, content), err
}

func hashFile(name string) (digest.Digest, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return digest.FromReader(file)
}
