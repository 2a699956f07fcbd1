package gobuild

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/git"
	"github.com/fixarch/fixarch/internal/redact"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// Source is where a program's source is fetched: a module version, or a git repository.
type Source struct {
	// Module is "path@version", for a source that comes through GOPROXY.
	Module string
	// Repositories are tried in order, until one has the revision.
	Repositories []string
	// Commit is the one that the program or its image records. It may be short, or "".
	Commit string

	// revision is the commit, tag or branch to fetch.
	revision string
	// chosenByImage limits git to HTTPS, without the user's credential helpers.
	chosenByImage bool
}

// String names the source for people, without any password in it.
func (s Source) String() string {
	if s.Module != "" {
		return s.Module
	}
	return strings.Join(filter.Map(s.Repositories, redact.URL), " or ")
}

var commitPattern = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

func chooseSource(p *Binary, configured string, labels map[string]string) (Source, error) {
	isModuleVersion := p.Main.Sum != "" && module.Check(p.Main.Path, p.Main.Version) == nil
	source := Source{Commit: p.setting("vcs.revision")}
	// An image's labels are about its own repository, and a program that was installed by version is not from there.
	if source.Commit == "" && !isModuleVersion {
		source.Commit = labels[ocispec.AnnotationRevision]
	}
	if !commitPattern.MatchString(source.Commit) {
		source.Commit = ""
	}
	source.revision = source.Commit
	switch address, ref, _ := strings.Cut(configured, "#"); {
	case address != "":
		source.Repositories = []string{address}
		if ref != "" {
			source.revision = ref
		} else if isModuleVersion {
			source.revision = revisionOf(p.Main.Version)
		}
	case isModuleVersion:
		return Source{Module: p.Main.Path + "@" + p.Main.Version}, nil
	default:
		source.Repositories = repositoriesOf(p.Module(), labels[ocispec.AnnotationSource])
		source.chosenByImage = true
	}
	switch {
	case source.revision == "":
		return source, fault.Refuse("neither it nor its image records a commit or a module version: " +
			"name one in the patch, as `{go: {source: \"GIT-URL#TAG\"}}`")
	case len(source.Repositories) == 0:
		return source, fault.Refuse("neither it nor its image names a repository that can be fetched over HTTPS: " +
			"name one in the patch, as `{go: {source: GIT-URL}}`")
	}
	return source, nil
}

// revisionOf is the tag or the commit behind a module's version.
func revisionOf(version string) string {
	if commit, err := module.PseudoVersionRev(version); err == nil {
		return commit
	}
	return semver.Canonical(version)
}

// forges maps the start of a module path to its git host. The elements that follow name the repository.
var forges = []struct {
	prefix, host string
	elements     int
}{
	{"github.com/", "github.com/", 2},
	{"bitbucket.org/", "bitbucket.org/", 2},
	{"codeberg.org/", "codeberg.org/", 2},
	{"sigs.k8s.io/", "github.com/kubernetes-sigs/", 1},
	{"k8s.io/", "github.com/kubernetes/", 1},
}

// repositoriesOf lists the HTTPS addresses that a module path and a source label name, the likeliest first.
// A label may have been inherited from the base image, so a module path on a known forge comes before it.
func repositoriesOf(modulePath, label string) (addresses []string) {
	if u, err := url.Parse(label); err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil {
		addresses = append(addresses, (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
	}
	if module.CheckPath(modulePath) != nil {
		return addresses
	}
	for _, forge := range forges {
		rest, found := strings.CutPrefix(modulePath, forge.prefix)
		if elements := strings.Split(rest, "/"); found && len(elements) >= forge.elements {
			own := "https://" + forge.host + strings.Join(elements[:forge.elements], "/")
			return slices.Compact(append([]string{own}, addresses...))
		}
	}
	withoutMajor, _, _ := module.SplitPathVersion(modulePath)
	return slices.Compact(append(addresses, "https://"+withoutMajor))
}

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
