package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fixarch/fixarch/internal/git"
)

// BuildFlags are the Makefile's. Go compiles a package again for each new set of flags, so all that is built for
// tests has these, and no cgo. Debugging information would cost an eighth of the compiler's time.
const BuildFlags = "-trimpath -gcflags=all=-dwarf=false"

// LazyCollector trades memory for a seventh of the compiler's time. It does not change what is built.
const LazyCollector = "GOGC=400"

// Build runs `go build` with the flags that all builds share.
func Build(dir string, env []string, args ...string) error {
	_, err := GoWithBuildFlags(dir, env, "build", args...)
	return err
}

// GoWithBuildFlags is Go for a subcommand that compiles.
func GoWithBuildFlags(dir string, env []string, subcommand string, args ...string) (string, error) {
	env = append([]string{"CGO_ENABLED=0", LazyCollector}, env...)
	return Go(dir, env, slices.Concat([]string{subcommand}, strings.Fields(BuildFlags), args)...)
}

// toolPackages says where each tool is: its module's folder under test/tools, and its package.
var toolPackages = map[string]struct{ module, path string }{
	"registry":    {".", "./registry"},
	"buildctl":    {".", "github.com/moby/buildkit/cmd/buildctl"},
	"buildkitd":   {".", "github.com/moby/buildkit/cmd/buildkitd"},
	"cosign":      {".", "github.com/sigstore/cosign/v2/cmd/cosign"},
	"fulcio":      {".", "github.com/sigstore/fulcio"},
	"apidiff":     {"apidiff", "golang.org/x/exp/cmd/apidiff"},
	"conformance": {"conformance", "github.com/opencontainers/distribution-spec/conformance"},
	"etcd":        {"etcd", "go.etcd.io/etcd/server/v3"},
	"regsync":     {"regsync", "github.com/regclient/regclient/cmd/regsync"},
}

var goTools sync.Map

// GoTool builds a program of test/tools into bin/tools, unless it is up to date there, and gives its path.
func GoTool(name string) (string, error) {
	tool, known := toolPackages[name]
	if !known {
		return "", fmt.Errorf("test/tools has no program %q", name)
	}
	program := filepath.Join(Root(), "bin", "tools", name)
	build, _ := goTools.LoadOrStore(name, sync.OnceValue(func() error {
		module := filepath.Join(Root(), "test", "tools", tool.module)
		return Build(module, nil, "-buildvcs=false", "-ldflags=-s -w", "-o", program, tool.path)
	}))
	return program, build.(func() error)()
}

// Go runs the go command, and gives what it printed.
func Go(dir string, env []string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.Command("go", args...)
	command.Dir = dir
	command.Env = append(git.Environ(), env...)
	command.Stderr = &complaints
	TieToParent(command)
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}
