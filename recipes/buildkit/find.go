package buildkit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/fixarch/fixarch/internal/git"
)

const howToGetOne = "set builder.address or BUILDKIT_HOST, run `docker buildx create --bootstrap`, " +
	"or install buildkitd and runc and run as root"

// find gives the address of a daemon, where the config names none.
func (b *Builder) find(ctx context.Context) (string, error) {
	if address := os.Getenv("BUILDKIT_HOST"); address != "" {
		return address, nil
	}
	for _, socket := range b.sockets() {
		if listens(ctx, socket) {
			return "unix://" + socket, nil
		}
	}
	if name := buildxContainer(ctx); name != "" {
		return "docker-container://" + name, nil
	}
	if _, err := exec.LookPath("buildkitd"); err != nil {
		return "", errors.New("this needs BuildKit, and none was found: " + howToGetOne)
	}
	socket, stop, err := startPrivate(ctx)
	if err != nil {
		return "", fmt.Errorf("starting a private buildkitd: %w; %s", err, howToGetOne)
	}
	b.stop = stop
	return "unix://" + socket, nil
}

func (b *Builder) sockets() []string {
	const system = "/run/buildkit/buildkitd.sock"
	if b.socket != "" {
		absolute, _ := filepath.Abs(b.socket)
		return []string{absolute}
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return []string{filepath.Join(dir, "buildkit", "buildkitd.sock"), system}
	}
	return []string{system}
}

func listens(ctx context.Context, socket string) bool {
	link, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", socket)
	return err == nil && link.Close() == nil
}

func buildxContainer(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	list := exec.CommandContext(ctx, "docker", "ps", "--filter", "name=^buildx_buildkit_", "--format", "{{.Names}}")
	names, _ := list.Output()
	first, _, _ := strings.Cut(strings.TrimSpace(string(names)), "\n")
	return strings.TrimSpace(first)
}

// startPrivate runs a buildkitd whose state lasts only as long as the run.
func startPrivate(ctx context.Context) (socket string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "fixarch-buildkitd-")
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, "sock")
	command := []string{
		"buildkitd", "--root", filepath.Join(dir, "root"), "--addr", "unix://" + socket,
		"--otel-socket-path", filepath.Join(dir, "otel"), "--containerd-worker=false",
	}
	if _, err := exec.LookPath("rootlesskit"); err == nil && os.Geteuid() > 0 {
		command = append([]string{"rootlesskit"}, command...)
	}
	// It outlives a cancelled context, so that stop can let it unmount first.
	//nolint:gosec // fixed programs
	daemon := exec.CommandContext(context.WithoutCancel(ctx), command[0], command[1:]...)
	log := &tail{}
	daemon.Env = git.Environ()
	daemon.Stderr = log
	daemon.WaitDelay = time.Second
	tieToParent(daemon)
	if err := daemon.Start(); err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	ended := make(chan struct{})
	go func() {
		_ = daemon.Wait()
		close(ended)
	}()
	stop = func() {
		_ = daemon.Process.Signal(syscall.SIGTERM)
		kill := time.AfterFunc(5*time.Second, func() { _ = daemon.Process.Kill() })
		<-ended
		kill.Stop()
		_ = os.RemoveAll(dir)
	}
	if err := awaitSocket(ctx, socket, ended); err != nil {
		stop()
		return "", nil, fmt.Errorf("%w: %s", err, log.lastLines(3))
	}
	return socket, stop, nil
}

func awaitSocket(ctx context.Context, socket string, ended <-chan struct{}) error {
	for deadline := time.After(connectTimeout); !listens(ctx, socket); {
		select {
		case <-ended:
			return errors.New("it stopped")
		case <-deadline:
			return errors.New("it does not listen")
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}
