package diagnose

import (
	"path"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// wrapped gives the command that a known wrapper will execute, or nil if that is not certain.
func wrapped(command []string) []string {
	rest := command[1:]
	switch name := path.Base(command[0]); {
	case slices.Contains([]string{"tini", "tini-static", "docker-init", "dumb-init", "catatonit"}, name):
		if at := slices.Index(rest, "--"); at >= 0 && (at == 0 || strings.HasPrefix(rest[0], "-")) {
			rest = rest[at+1:]
		}
	case name == "gosu" || name == "su-exec":
		rest = rest[min(1, len(rest)):]
	case name == "env":
		for len(rest) > 0 && strings.Contains(rest[0], "=") && !strings.HasPrefix(rest[0], "PATH=") && !strings.HasPrefix(rest[0], "-") {
			rest = rest[1:]
		}
	default:
		return nil
	}
	// An option may take a value, or change where programs are looked for.
	if len(rest) == 0 || rest[0] == "" || strings.HasPrefix(rest[0], "-") || strings.Contains(rest[0], "=") {
		return nil
	}
	return rest
}

// followWrapped holds what a wrapper executes to the same rules as an entrypoint.
func (g *gatherer) followWrapped(command []string) {
	for command = wrapped(command); command != nil; command = wrapped(command) {
		name, entry, found := g.view.find(command[0])
		_, hasShell := g.view.stat("/bin/sh")
		switch {
		case !found:
			g.problem(finding.EntrypointMissing, command[0], nil, "the image starts %s and does not hold it", command[0])
		case entry.Kind == scan.Regular && entry.Code == nil && entry.Runnable && hasShell:
			// execvp hands a file without #! to the shell.
		default:
			g.start(name, entry, 0)
		}
	}
}
