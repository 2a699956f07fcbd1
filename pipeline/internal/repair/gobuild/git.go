package gobuild

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/internal/redact"
)

// checkout is a git work tree. It keeps its .git, from which Go stamps the commit into the program.
type checkout struct {
	git.Runner
	// address is the repository that had the revision, and commit what that turned out to be.
	address, commit string
}

// clone checks the source's revision out into dir.
func clone(ctx context.Context, source Source, dir string) (*checkout, error) {
	c := &checkout{Runner: git.Runner{
		Dir:    dir,
		Config: []string{"gc.auto=0", "http.lowSpeedLimit=1", "http.lowSpeedTime=60"},
		Env:    []string{"GIT_LFS_SKIP_SMUDGE=1", git.HashFor(source.Commit)},
	}}
	if source.chosenByImage {
		c.Config = append(c.Config, "credential.helper=")
		c.Env = append(c.Env, "GIT_ALLOW_PROTOCOL=https", "GIT_ASKPASS=")
	}
	if err := c.Init(ctx); err != nil {
		return nil, err
	}
	var failures []error
	for _, c.address = range source.Repositories {
		if err := c.fetch(ctx, source.revision); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", redact.URL(c.address), err))
			continue
		}
		_, err := c.Run(ctx, "checkout", "--quiet", "--detach", c.commit)
		return c, err
	}
	return nil, fmt.Errorf("fetching the revision %s from %w; name a repository that has it as `source` under `go`",
		source.revision, errors.Join(failures...))
}

func (c *checkout) fetch(ctx context.Context, revision string) error {
	fetched := "FETCH_HEAD"
	// The parent commit is for tagVersion.
	_, err := c.Run(ctx, "fetch", "--quiet", "--no-tags", "--depth=2", "--", c.address, revision)
	if err != nil && commitPattern.MatchString(revision) {
		// A short commit can only be looked up in the whole history, and some servers give no single commit.
		fetched = revision
		_, err = c.Run(ctx, "fetch", "--quiet", "--no-tags", "--", c.address,
			"+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
	}
	if err != nil {
		return err
	}
	c.commit, err = c.Run(ctx, "rev-parse", "--verify", fetched+"^{commit}")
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
		_, _ = c.Run(ctx, "update-ref", path.Join("refs/tags", moduleDir, semver.Canonical(version)), commit)
	}
}
