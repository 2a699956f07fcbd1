package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
)

// gateOutputBytes is how much of what a gate prints is kept, from its start and from its end each.
const gateOutputBytes = 4096

// commandGate runs a program for each platform.
type commandGate struct {
	words   []string
	env     []string
	timeout time.Duration
}

// newCommandGate splits a command line as a shell would, and expands nothing.
func newCommandGate(command string, timeout time.Duration, signing *config.Signing) (commandGate, error) {
	words, err := splitCommand(command)
	switch {
	case errors.Is(err, errNeedsShell):
		return commandGate{}, usage("--gate uses no shell, and %w: put that in a script, or quote it", err)
	case err != nil || len(words) == 0:
		return commandGate{}, usage("--gate %q is not a command: write it like 'syft scan {image}'", command)
	case timeout <= 0:
		return commandGate{}, usage("--gate-timeout must be more than 0")
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return commandGate{}, usage("--gate: %w; install it, or give its path", err)
	}
	// A scanner parses a stranger's files, and has no use for the signing key.
	secrets := signingVariables(signing)
	env := filter.Without(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(secrets, name)
	})
	return commandGate{words, env, timeout}, nil
}

// signingVariables names the variables with which a program could sign for the mirror. A cloud's credentials are
// not among them, since they also open its registry.
func signingVariables(signing *config.Signing) []string {
	names := []string{"COSIGN_PASSWORD"}
	if signing == nil {
		return names
	}
	if signing.Keyless {
		names = append(names, "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	}
	for _, signer := range signing.Keys() {
		switch scheme, name, _ := strings.Cut(signer.Key, "://"); scheme {
		case "env":
			names = append(names, name)
		case "hashivault", "openbao":
			names = append(names, "VAULT_TOKEN", "BAO_TOKEN")
		}
	}
	return names
}

// plainPlatform keeps an image's own text from becoming a flag, or code in a command that starts a shell itself.
var plainPlatform = regexp.MustCompile(`^[a-z][a-z0-9/.:_-]*$`)

func (g commandGate) Check(ctx context.Context, image, platform string) error {
	if !plainPlatform.MatchString(platform) {
		platform = "unknown/unknown"
	}
	words := filter.Map(g.words, strings.NewReplacer("{image}", image, "{platform}", platform).Replace)
	ctx, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	var output bothEnds
	command := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // the user's own command
	command.Env, command.Stdout, command.Stderr = g.env, &output, &output
	command.WaitDelay = time.Second // a process that it has left behind may hold its output open
	endWithChildren(command)
	err := command.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	how := "ended with " + err.Error()
	if ctx.Err() != nil {
		how = fmt.Sprintf("did not end within %s, which is --gate-timeout", g.timeout)
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("the gate %s %s\n%s", words[0], how, &output)))
}

// bothEnds keeps the start and the end of what is written to it.
type bothEnds struct {
	start, end []byte
	size       int64
}

func (b *bothEnds) Write(p []byte) (int, error) {
	b.size += int64(len(p))
	room := min(len(p), gateOutputBytes-len(b.start))
	b.start = append(b.start, p[:room]...)
	b.end = append(b.end, p[room:]...)
	b.end = b.end[max(0, len(b.end)-gateOutputBytes):]
	return len(p), nil
}

func (b *bothEnds) String() string {
	var gap string
	if omitted := b.size - int64(len(b.start)+len(b.end)); omitted > 0 {
		gap = fmt.Sprintf("\n(%d bytes are left out)\n", omitted)
	}
	return strings.ToValidUTF8(string(b.start)+gap+string(b.end), "\uFFFD")
}
