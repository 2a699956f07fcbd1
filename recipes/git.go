package recipes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/internal/redact"
)

// isGit reports whether a source reads URL[#ref[:folder]], and is no folder.
func isGit(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git@")
}

func splitGit(source string) (address, ref, folder string) {
	address, fragment, _ := strings.Cut(source, "#")
	ref, folder, _ = strings.Cut(fragment, ":")
	return address, cmp.Or(ref, "HEAD"), folder
}

func gitFolder(source string) string {
	if !isGit(source) {
		return ""
	}
	_, _, folder := splitGit(source)
	return folder
}

var commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)

// gitCommit is the commit that a source's ref points to. Git runs here and not in the builder, so that a commit is
// known without one, and the user's own credentials apply.
func gitCommit(ctx context.Context, source string) (string, error) {
	address, ref, _ := splitGit(source)
	if commitPattern.MatchString(ref) {
		return ref, nil
	}
	output, err := git.Runner{}.Run(ctx, "ls-remote", "--", address, ref, ref+"^{}")
	if err != nil {
		return "", fmt.Errorf("%s: %w", redact.URL(address), err)
	}
	commits := map[string]string{}
	for line := range strings.Lines(output) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[name] = commit
	}
	commit := cmp.Or(commits["refs/tags/"+ref+"^{}"], commits["refs/tags/"+ref], commits["refs/heads/"+ref],
		commits[ref+"^{}"], commits[ref])
	if !commitPattern.MatchString(commit) {
		return "", fmt.Errorf("%s has no tag or branch %q: name one after # in the URL", redact.URL(address), ref)
	}
	return commit, nil
}

func gitCheckout(ctx context.Context, source, commit, dir string) (contextDir string, err error) {
	address, _, folder := splitGit(source)
	if folder != "" && !filepath.IsLocal(folder) {
		return "", fmt.Errorf("the folder %q lies outside the git repository", folder)
	}
	repository := git.Runner{Dir: dir, Env: []string{git.HashFor(commit)}}
	if err := repository.Init(ctx); err != nil {
		return "", err
	}
	if _, err := repository.Run(ctx, "fetch", "--quiet", "--depth=1", "--", address, commit); err != nil {
		return "", fmt.Errorf("%s: %w", redact.URL(address), err)
	}
	if _, err := repository.Run(ctx, "checkout", "--quiet", commit, "--", cmp.Or(folder, ".")); err != nil {
		return "", err
	}
	return filepath.Join(dir, folder), os.RemoveAll(filepath.Join(dir, ".git"))
}
