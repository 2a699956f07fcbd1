// Package git runs the user's own git, with their credentials and settings, and keeps it away from their repositories.
package git

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/internal/redact"
)

// repositoryVariables point git at a repository, or at a part of one. Git sets several of them for its hooks.
// They are those of `git rev-parse --local-env-vars`, apart from the ones that carry settings, and a few more.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE",
	"GIT_PREFIX", "GIT_INTERNAL_SUPER_PREFIX",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NO_REPLACE_OBJECTS", "GIT_REPLACE_REF_BASE",
	"GIT_NAMESPACE", "GIT_REFERENCE_BACKEND", "GIT_ATTR_SOURCE",
}

// Environ is the environment for a child process that may run git: this one's, without what leads to a repository.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, strings.ToUpper(name)) // Windows ignores the case
	})
}

// HashFor is the variable with which Init makes a repository that can hold a commit, whatever the user's default.
func HashFor(commit string) string {
	if len(commit) == 64 {
		return "GIT_DEFAULT_HASH=sha256"
	}
	return "GIT_DEFAULT_HASH=sha1"
}

// Runner runs git in one folder.
type Runner struct {
	// Dir is "" for the working folder.
	Dir string
	// Config and Env have NAME=VALUE, and overrule the user's settings and variables.
	Config, Env []string
}

// Init makes Dir an empty repository.
func (r Runner) Init(ctx context.Context) error {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	_, err := r.Run(ctx, "init", "--quiet", "--template=")
	return err
}

// Run gives what a subcommand printed. An address among args must follow "--". The error holds no secret of it.
func (r Runner) Run(ctx context.Context, args ...string) (string, error) {
	var options []string
	for _, setting := range append([]string{"core.autocrlf=false", "core.hooksPath=" + os.DevNull}, r.Config...) {
		options = append(options, "-c", setting)
	}
	var stderr strings.Builder
	command := exec.CommandContext(ctx, "git", append(options, args...)...) //nolint:gosec // addresses follow "--"
	command.Dir = r.Dir
	command.Env = slices.Concat(Environ(), []string{"GIT_TERMINAL_PROMPT=0"}, r.Env)
	command.Stderr = &stderr
	command.WaitDelay = time.Second
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("a source in a git repository needs git on PATH: install it")
	}
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, redact.URLs(strings.TrimSpace(stderr.String())))
	}
	return strings.TrimSpace(string(output)), nil
}

// userinfo may hold characters that git takes and net/url does not.
var userinfo = regexp.MustCompile(`^([^/]+://)[^/?#\s]*@`)

// CheckAddress refuses a URL, with an optional #ref, whose credentials would not stay private, since git makes its
// own requests. plainHTTP has the hosts, beside loopback, that may get them without TLS. Any other text passes.
func CheckAddress(source string, plainHTTP []string) error {
	scheme, _, isURL := strings.Cut(strings.ToLower(source), "://")
	isHTTP := scheme == "http" || scheme == "https"
	if !isURL || !isHTTP && !strings.Contains(source, "@") {
		return nil
	}
	address, _, _ := strings.Cut(source, "#")
	public, err := url.Parse(userinfo.ReplaceAllString(address, "$1"))
	if err != nil { // nothing says where its password ends, so none of it is shown
		return errors.New("the git URL is not valid: write any / ? or # in its password as %2F, %3F or %23")
	}
	inTheClear := scheme == "http" && redact.URLs(address) != address
	if inTheClear && !loopback.Is(public.Host) && !slices.Contains(plainHTTP, public.Host) {
		return fmt.Errorf("the credentials in the git URL would go to %s without TLS: "+
			"use https, or give that host `plain-http: true` under `registries`", public.Host)
	}
	return nil
}
