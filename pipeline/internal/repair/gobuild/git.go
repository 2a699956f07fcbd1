package gobuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// checkout is a git work tree. It keeps its .git, from which Go stamps the commit into the program.
type checkout struct {
	dir       string
	httpsOnly bool
	// address is the repository that had the revision, and commit what that turned out to be.
	address, commit string
}

// clone checks the source's revision out into dir.
func clone(ctx context.Context, source Source, dir string) (*checkout, error) {
	c := &checkout{dir: dir, httpsOnly: source.chosenByImage}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := c.git(ctx, "init", "--quiet", "--template="); err != nil {
		return nil, err
	}
	var failures []error
	for _, c.address = range source.Repositories {
		err := c.fetch(ctx, source.revision)
		if err == nil {
			_, err = c.git(ctx, "checkout", "--quiet", "--detach", c.commit)
			return c, err
		}
		failures = append(failures, fmt.Errorf("%s: %w", withoutCredentials(c.address), err))
	}
	return nil, fmt.Errorf("fetching the revision %s from %w; name a repository that has it as `source` under `go`",
		source.revision, errors.Join(failures...))
}

func (c *checkout) fetch(ctx context.Context, revision string) error {
	fetched := "FETCH_HEAD"
	// The parent commit is for tagVersion.
	_, err := c.git(ctx, "fetch", "--quiet", "--no-tags", "--depth=2", "--", c.address, revision)
	if err != nil && commitPattern.MatchString(revision) {
		// A short commit can only be looked up in the whole history, and some servers give no single commit.
		fetched = revision
		_, err = c.git(ctx, "fetch", "--quiet", "--no-tags", "--", c.address,
			"+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
	}
	if err == nil {
		c.commit, err = c.git(ctx, "rev-parse", "--verify", fetched+"^{commit}")
	}
	return err
}

// tagVersion leaves the one tag from which Go derives the version that the original has.
// The repository's own tags would not do: they may have changed since.
func (c *checkout) tagVersion(ctx context.Context, version, moduleDir string) {
	commit := "HEAD"
	if module.IsPseudoVersion(version) {
		version, _ = module.PseudoVersionBase(version)
		commit = "HEAD^"
	}
	if semver.IsValid(version) {
		// Without the tag the proof is only weaker.
		_, _ = c.git(ctx, "update-ref", path.Join("refs/tags", moduleDir, semver.Canonical(version)), commit)
	}
}

func (c *checkout) git(ctx context.Context, args ...string) (string, error) {
	options := []string{
		"-c", "core.autocrlf=false", "-c", "core.hooksPath=" + os.DevNull, "-c", "gc.auto=0",
		"-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60",
	}
	// Inside a git hook these would lead to the user's own repository.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	env = append(env, "GIT_TERMINAL_PROMPT=0", "GIT_LFS_SKIP_SMUDGE=1")
	if c.httpsOnly {
		options = append(options, "-c", "credential.helper=")
		env = append(env, "GIT_ALLOW_PROTOCOL=https", "GIT_ASKPASS=")
	}
	command := exec.CommandContext(ctx, "git", append(options, args...)...) //nolint:gosec // addresses follow "--"
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stderr, command.WaitDelay = c.dir, env, &stderr, time.Second
	output, err := command.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("building a Go program from its commit needs git on PATH: install it")
	case err != nil:
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, withoutCredentials(strings.TrimSpace(stderr.String())))
	}
	return strings.TrimSpace(string(output)), nil
}
