package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
)

const amd64, arm64, s390x = "linux/amd64", "linux/arm64", "linux/s390x"

// TestMain keeps the tests from the user's logins, and from every host but loopback, which Go sends to no proxy.
func TestMain(m *testing.M) {
	fence := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(os.Stderr, "a request for %s tried to leave loopback\n", r.Host)
		os.Exit(1)
	}))
	defer fence.Close()
	noLogins := Must(os.MkdirTemp("", "logins-"))
	defer os.RemoveAll(noLogins)
	for name, value := range map[string]string{
		"GOENV":      Must(rig.Go("", nil, "env", "GOENV")), // it would move with XDG_CONFIG_HOME
		"HTTP_PROXY": fence.URL, "HTTPS_PROXY": fence.URL, "NO_PROXY": "127.0.0.1",
		"http_proxy": fence.URL, "https_proxy": fence.URL, "no_proxy": "127.0.0.1",
		"DOCKER_CONFIG": noLogins, "XDG_RUNTIME_DIR": noLogins, "XDG_CONFIG_HOME": noLogins, "REGISTRY_AUTH_FILE": "",
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "true",
	} {
		Check(os.Setenv(name, value))
	}
	m.Run()
}

// world is one user's folder, with an upstream, a mirror, keys and a builder that all run in this process.
type world struct {
	*testing.T
	dir        string
	up, mirror *fake.Registry
	builder    *fake.Builder
	// options start with a lock and a cache in the folder.
	options pipeline.Options
	// variables are those of images.yaml. They start with UP and MIRROR.
	variables map[string]string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

// newSerialWorld is for a test that sets the process's environment.
func newSerialWorld(t *testing.T) *world {
	w := &world{T: t, dir: t.TempDir(), up: fake.NewRegistry(t), mirror: fake.NewRegistry(t), builder: &fake.Builder{}}
	w.variables = map[string]string{"UP": w.up.Host, "MIRROR": w.mirror.Host}
	w.options = pipeline.Options{
		CacheDir: w.path("cache"), Lock: w.path("images.lock"), Keyring: keyring{}, Builder: w.builder,
	}
	return w
}

// keyring has a fake key for any file name: NAME.key signs what NAME.pub accepts.
type keyring struct{}

func keyNamed(file string) fake.Signer {
	return fake.Signer(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
}

func (keyring) Signers(_ context.Context, signing config.Signing, _ *http.Client) ([]pipeline.Signer, error) {
	return []pipeline.Signer{keyNamed(signing.Key)}, nil
}

func (keyring) Unattended() bool { return true }

func (keyring) Verifier(_ context.Context, trust config.Trust) (pipeline.Verifier, error) {
	return keyNamed(trust.Key), nil
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, content string) { WriteFiles(w.dir, Data(name, []byte(content))) }

func (w *world) read(name string) string { return string(Must(os.ReadFile(w.path(name)))) }

// config writes an images.yaml for the world's mirror.
func (w *world) config(lines ...string) {
	w.write("images.yaml", "mirror: ${MIRROR}\n"+strings.Join(lines, "\n")+"\n")
}

// signed is config with a key.
func (w *world) signed(lines ...string) {
	w.config(append([]string{"signing: {key: cosign.key}"}, lines...)...)
}

func (w *world) tryLoad() (*config.Config, error) {
	lookUp := func(name string) (string, bool) {
		value, set := w.variables[name]
		return value, set
	}
	return config.Read(strings.NewReader(w.read("images.yaml")), w.path("images.yaml"), lookUp)
}

// load reads the world's images.yaml.
func (w *world) load() *config.Config {
	w.Helper()
	cfg, err := w.tryLoad()
	if err != nil {
		w.Fatal(err)
	}
	return cfg
}

// outcome is what a command gave.
type outcome struct {
	*pipeline.Report
	err error
	w   *world
}

// call runs any command of the package on the world's images.yaml and options.
func call[How any](
	w *world,
	command func(context.Context, *config.Config, pipeline.Options, How) (*pipeline.Report, error),
	how How,
) outcome {
	w.Helper()
	report, err := command(w.Context(), w.load(), w.options, how)
	return outcome{report, err, w}
}

func (w *world) publish() outcome { return call(w, pipeline.Publish, pipeline.PublishOptions{}) }

func (w *world) recheck() outcome {
	return call(w, pipeline.Publish, pipeline.PublishOptions{Recheck: true})
}

func (w *world) plan() outcome { return call(w, pipeline.Plan, pipeline.PublishOptions{}) }

func (w *world) verify() outcome { return call(w, pipeline.Verify, pipeline.VerifyOptions{}) }

func (o outcome) String() string {
	return fmt.Sprintf("error: %v\n%s", o.err, Must(json.MarshalIndent(o.Report, "", " ")))
}

// passed reports whether the program would exit with 0.
func (o outcome) passed() bool {
	return o.err == nil && !slices.ContainsFunc(o.Images, func(image *pipeline.Image) bool {
		return image.Status == pipeline.Faulty || image.Status == pipeline.Failed
	})
}

// ok ends the test unless the command passed.
func (o outcome) ok() outcome {
	o.w.Helper()
	if !o.passed() {
		o.w.Fatalf("the command did not pass: %s", o)
	}
	return o
}

// is ends the test unless the images have these statuses, in order.
func (o outcome) is(want ...pipeline.Status) outcome {
	o.w.Helper()
	same := func(image *pipeline.Image, status pipeline.Status) bool { return image.Status == status }
	if o.err != nil || !slices.EqualFunc(o.Images, want, same) {
		o.w.Fatalf("want %v: %s", want, o)
	}
	return o
}

// finding gives the first finding with a code, and ends the test if there is none.
func (o outcome) finding(code finding.Code) finding.Finding {
	o.w.Helper()
	for _, image := range o.Images {
		if at := slices.IndexFunc(image.Findings, func(f finding.Finding) bool { return f.Code == code }); at >= 0 {
			return image.Findings[at]
		}
	}
	o.w.Fatalf("no finding is %s: %s", code, o)
	return finding.Finding{}
}

func (w *world) has(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *world) lacks(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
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
func (w *world) noWrites(command func() outcome) outcome {
	w.Helper()
	w.mirror.Requests()
	result := command()
	if writes := w.mirror.Writes(); len(writes) > 0 {
		w.Errorf("the mirror was written to:\n%s", strings.Join(writes, "\n"))
	}
	return result
}
