package rig

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Registry is a registry behind a front that records
// requests, and that a hook can make slow or faulty.
type Registry struct {
	// Host is the front's address.
	Host string
	// Direct reaches the registry itself, under any host name.
	Direct *http.Client

	dir   string
	front *httptest.Server
	proxy http.Handler
	stop  func()
	// connections counts those that are open to a front from NewFront.
	connections atomic.Int64

	mu       sync.Mutex
	hook     Hook
	requests []string
}

// Hook answers a request itself, or passes it on to the registry.
type Hook func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// AllowURLs is the section with which Distribution takes manifests whose layers have urls. As shipped it does not.
const AllowURLs = "validation: {manifests: {urls: {allow: ['^https?://']}}}"

// Distribution starts a bare registry with its data under dir. http has more
// keys for that section of its config, and extra more sections.
func Distribution(dir, network, address, http, extra string) (stop func(), err error) {
	program, err := GoTool("registry")
	if err != nil {
		return nil, err
	}
	return distribution(program, dir, network, address, http, extra)
}

func distribution(program, dir, network, address, http, extra string) (stop func(), err error) {
	settings := filepath.Join(dir, "config.yml")
	if err := os.WriteFile(settings, fmt.Appendf(nil, `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {net: %s, addr: %q, secret: test, %s}
%s
`, filepath.Join(dir, "data"), network, address, http, extra), 0o600); err != nil {
		return nil, err
	}
	command := exec.Command(program, "serve", settings)
	command.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	return Start(command, filepath.Join(dir, "log"), network, address)
}

// NewRegistry starts an empty registry. extra has more sections for its config.
func NewRegistry(extra string) (*Registry, error) {
	program, err := GoTool("registry")
	if err != nil {
		return nil, err
	}
	return newDistribution(program, extra)
}

// NewRegistry2 starts Debian's Distribution 2.8, which deletes a digest with all its tags and no tag alone.
func NewRegistry2(extra string) (*Registry, error) {
	program, err := Installed("distribution-2", "usr", "bin", "docker-registry")
	if err != nil {
		return nil, err
	}
	return newDistribution(program, extra)
}

func newDistribution(program, extra string) (*Registry, error) {
	dir, err := os.MkdirTemp("", "registry-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "sock")
	stop, err := distribution(program, dir, "unix", socket, "", extra)
	if err != nil {
		_ = os.RemoveAll(dir)
		return nil, err
	}
	return inFrontOf("unix", socket, dir, stop), nil
}

// inFrontOf puts a front before a server. Closing it stops the server and removes dir.
func inFrontOf(network, address, dir string, stop func()) *Registry {
	transport := &http.Transport{
		MaxIdleConnsPerHost: 256, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	r := &Registry{dir: dir, stop: stop, Direct: &http.Client{Transport: transport}}
	r.proxy = &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", "registry" },
	}
	r.front = httptest.NewServer(r)
	r.Host = r.front.Listener.Addr().String()
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	hook := r.hook
	r.requests = append(r.requests, request.Method+" "+request.URL.RequestURI())
	r.mu.Unlock()
	if hook == nil {
		r.proxy.ServeHTTP(w, request)
	} else {
		hook(w, request, r.proxy)
	}
}

// SetHook replaces the hook. nil lets everything through.
func (r *Registry) SetHook(hook Hook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

// Requests gives "METHOD /path?query" for each request since the last call.
func (r *Registry) Requests() (requests []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests = r.requests, nil
	return requests
}

// Writes is Requests without those that only read.
func (r *Registry) Writes() []string {
	return slices.DeleteFunc(r.Requests(), func(request string) bool {
		return strings.HasPrefix(request, "GET ") || strings.HasPrefix(request, "HEAD ")
	})
}

// Close stops the registry and removes its data. It may be called again.
func (r *Registry) Close() {
	r.front.CloseClientConnections()
	r.front.Close()
	r.stop()
	_ = os.RemoveAll(r.dir)
}
