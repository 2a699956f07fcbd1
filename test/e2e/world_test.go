// Package e2e runs the built program against real registries, builders and clients on loopback.
package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// shared is a folder for what is built once for all tests.
var shared string

func TestMain(m *testing.M) {
	flag.Parse()
	shared = Must(os.MkdirTemp("", "e2e-"))
	defer os.RemoveAll(shared)
	m.Run()
}

// fixarch has the race detector if the tests have it.
var fixarch = sync.OnceValue(func() string {
	program := filepath.Join(shared, "fixarch")
	args := []string{"-ldflags=-w", "-o", program, "./cmd/fixarch"}
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		// Watching gunzip takes four fifths of a run on real programs. It starts no goroutine, and the tests of the
		// other packages watch it.
		flags := rig.RaceFlags("./internal/compression/gunzip")
		Must(rig.Go(rig.Root(), nil, slices.Concat([]string{"build"}, flags, args)...))
	} else {
		Check(rig.Build(rig.Root(), nil, args...))
	}
	return program
})

// registry is a rig's registry, with a way past its front.
type registry struct {
	*rig.Registry
	Store
	Host string
}

// world is one user's folder and environment, with an upstream and a mirror.
type world struct {
	*testing.T
	dir        string
	up, mirror registry
	env        []string
	stdin      string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	// Sockets need short paths, which t.TempDir does not give.
	w := &world{T: t, dir: Must(os.MkdirTemp("", "w"))}
	t.Cleanup(func() { os.RemoveAll(w.dir) })
	w.up, w.mirror = w.newRegistry(""), w.newRegistry("")
	// Go never sends loopback through a proxy, so whatever arrives here was bound for the outside.
	fence := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		t.Errorf("a request for %s tried to leave loopback", r.Host)
		response.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(fence.Close)
	w.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.path("home"), "TMPDIR=" + w.path("tmp"), "XDG_RUNTIME_DIR=" + w.path("run"),
		"HTTP_PROXY=" + fence.URL, "HTTPS_PROXY=" + fence.URL, "DOCKER_HOST=unix://" + w.path("no-docker"), "FIXARCH_BUILDER_SOCKET=" + w.path("no-builder"),
		"COSIGN_PASSWORD=secret", "GORACE=atexit_sleep_ms=0", "UP=" + w.up.Host, "MIRROR=" + w.mirror.Host,
	}
	for _, folder := range []string{"home", "tmp", "run"} {
		Check(os.Mkdir(w.path(folder), 0o700))
	}
	return w
}

func (w *world) newRegistry(settings string) registry {
	r := Must(rig.NewRegistry(settings))
	w.Cleanup(r.Close)
	return registry{r, Store{Client: r.Direct}, r.Host}
}

// need skips a test that lacks a tool, except in CI.
func (w *world) need(path string, err error) string {
	w.Helper()
	if err != nil && os.Getenv("CI") == "true" {
		w.Fatal(err)
	} else if err != nil {
		w.Skip(err)
	}
	return path
}

func (w *world) needRoot() {
	w.Helper()
	if os.Geteuid() != 0 {
		w.need("", fmt.Errorf("containers need root: run `make tools` and the tests as root"))
	}
}

func (w *world) debian(arch string) Debian {
	w.Helper()
	d, err := FindDebian(arch)
	w.need("", err)
	return d
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) setenv(variables ...string) { w.env = append(w.env, variables...) }

func (w *world) write(name, content string) { WriteFiles(w.dir, Program(name, []byte(content))) }

func (w *world) read(name string) string { return string(Must(os.ReadFile(w.path(name)))) }

func (w *world) exists(name string) bool {
	_, err := os.Stat(w.path(name))
	return err == nil
}

// config writes an images.yaml for the world's mirror.
func (w *world) config(lines ...string) {
	w.write("images.yaml", "mirror: ${MIRROR}\n"+strings.Join(lines, "\n")+"\n")
}

// sharedKey is made once for all worlds, since encrypting a key is slow on purpose.
var sharedKey = sync.OnceValue(func() []File {
	dir := Must(os.MkdirTemp(shared, "key"))
	keygen := exec.Command(fixarch(), "keygen")
	keygen.Dir, keygen.Env = dir, []string{"COSIGN_PASSWORD=secret"}
	Must(keygen.Output())
	return Tree(dir, "")
})

// signed is config with a key.
func (w *world) signed(lines ...string) {
	if !w.exists("cosign.key") {
		WriteFiles(w.dir, sharedKey()...)
	}
	w.config(append([]string{"signing: {key: cosign.key}"}, lines...)...)
}

// forget removes the lock and the cache.
func (w *world) forget() {
	os.Remove(w.path("images.lock"))
	os.RemoveAll(w.path("home/.cache"))
}

type result struct {
	code           int
	stdout, stderr string
}

func (r result) String() string { return r.stdout + r.stderr }

func (w *world) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.Env, command.Stdin = w.dir, w.env, strings.NewReader(w.stdin)
	rig.TieToParent(command)
	return command
}

func (w *world) try(program string, args ...string) result {
	var stdout, stderr bytes.Buffer
	command := w.command(program, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		w.Errorf("%s: %v", program, err)
	}
	if strings.Contains(stderr.String(), "WARNING: DATA RACE") {
		w.Error(&stderr)
	}
	return result{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (w *world) exec(code int, program string, args ...string) result {
	w.Helper()
	r := w.try(program, args...)
	if r.code != code {
		w.Fatalf("%s %s: exit code %d, want %d\n%s", filepath.Base(program), strings.Join(args, " "), r.code, code, r)
	}
	return r
}

func (w *world) run(code int, args ...string) result {
	w.Helper()
	return w.exec(code, fixarch(), args...)
}

func (w *world) report(code int, args ...string) *pipeline.Report {
	w.Helper()
	var r pipeline.Report
	Check(json.Unmarshal([]byte(w.run(code, append(args, "--output", "json")...).stdout), &r))
	return &r
}

// judge runs somebody else's program, which must succeed.
func (w *world) judge(name string, args ...string) result {
	w.Helper()
	return w.exec(0, w.need(rig.Program(name)), args...)
}

func (w *world) has(text any, parts ...string) {
	w.Helper()
	// Reports wrap their lines.
	flat := strings.Join(strings.Fields(fmt.Sprint(text)), " ")
	for _, part := range parts {
		if !strings.Contains(flat, part) {
			w.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) lacks(text any, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if strings.Contains(fmt.Sprint(text), part) {
			w.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// noWrites runs a command that must leave the mirror alone.
func (w *world) noWrites(code int, args ...string) result {
	w.Helper()
	w.mirror.Requests()
	r := w.run(code, args...)
	if writes := w.mirror.Writes(); len(writes) > 0 {
		w.Errorf("%s wrote to the mirror:\n%s", args, strings.Join(writes, "\n"))
	}
	return r
}

func count(requests []string, parts ...string) (n int) {
	for _, request := range requests {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(request, part) }) {
			n++
		}
	}
	return n
}
