package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// The hooks in these tests stand in for faults, and for registries that cannot be had.

// TestMain keeps the tests from the user's logins, and from every host but loopback, which Go sends to no proxy.
func TestMain(m *testing.M) {
	fence := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(os.Stderr, "a request for %s tried to leave loopback\n", r.Host)
		os.Exit(1)
	}))
	defer fence.Close()
	empty := fixture.Must(os.MkdirTemp("", "logins-"))
	defer os.RemoveAll(empty)
	for name, value := range map[string]string{
		"HTTP_PROXY": fence.URL, "HTTPS_PROXY": fence.URL, "NO_PROXY": "", "no_proxy": "",
		"DOCKER_CONFIG": empty, "XDG_RUNTIME_DIR": empty, "XDG_CONFIG_HOME": empty,
		"REGISTRY_AUTH_FILE": "", "DOCKER_AUTH_CONFIG": "",
	} {
		fixture.Check(os.Setenv(name, value))
	}
	m.Run()
}

// site is a registry whose repository "app" has the tag 1, with one large layer.
type site struct {
	*testing.T
	*fake.Registry
	client *Client
	app    config.Reference
	image  fixture.Manifest
	layer  fixture.Blob
}

func newSite(t *testing.T, options Options) *site {
	s := &site{T: t, Registry: fake.NewRegistry(t), client: fixture.Must(NewClient(options)), layer: randomBlob(0, 100_000)}
	t.Cleanup(s.client.Close)
	s.client.firstBackoff = 10 * time.Microsecond
	s.app = config.Reference{Host: s.Host, Repository: "app"}
	s.image = s.Push("app:1", fixture.Image{Entry: "linux/amd64", Layers: []fixture.Blob{s.layer}}.Build())
	return s
}

func randomBlob(seed byte, size int) fixture.Blob {
	content := fixture.Noise(seed, size)
	return fixture.NewBlob(fixture.DockerLayer, content)
}

func (s *site) reader() store.Reader { return s.client.Reader(s.app) }

func (s *site) writer() store.Writer { return s.client.Writer(s.app) }

func (s *site) readLayer() error {
	_, err := store.ReadBlob(s.Context(), s.reader(), s.layer.Descriptor)
	return err
}

// count is how many requests since the last call have a text in them.
func (s *site) count(text string) int {
	return strings.Count(strings.Join(s.Requests(), "\n"), text)
}

func (s *site) succeeds(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) fails(err error, parts ...string) {
	s.Helper()
	if err == nil {
		s.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			s.Errorf("%q is missing from: %v", part, err)
		}
	}
}

func equal[T comparable](s *site, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

const password = "hunter2/very+secret"

var basicLogin = base64.StdEncoding.EncodeToString([]byte("robot:" + password))

func (s *site) logIn() {
	s.Setenv("DOCKER_AUTH_CONFIG", fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, s.Host, basicLogin))
}

func (s *site) serve(handler http.HandlerFunc) (address string) {
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	return server.URL
}

func refusing(status int, code, message string) rig.Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
	}
}

// rewriting changes the body of the registry's answer, and ends it properly.
func rewriting(change func(body []byte) []byte) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		for name, values := range answer.Header() {
			if name != "Content-Length" {
				w.Header()[name] = values
			}
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write(change(answer.Body.Bytes()))
	}
}

func webPage(w http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, "<html>Sign in to the guest network</html>")
}
