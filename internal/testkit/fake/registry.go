// Package fake has a registry, a signer and a builder that run inside a test's own process, so that a whole
// command takes milliseconds. They are for logic and faults; test/e2e meets the real ones.
package fake

import (
	"io"
	"log"
	"net/http"
	"regexp"
	"sync"
	"testing"

	memory "github.com/google/go-containerregistry/pkg/registry"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// Registry is go-containerregistry's registry on loopback, made as strict as Distribution. Its Store methods go
// past the front, so they are not recorded and meet no hook.
type Registry struct {
	*rig.Registry
	fixture.Store
	Host string

	repositories *repositories
	// deleting makes one step of a deletion and what it takes along.
	deleting sync.Mutex
}

// NewRegistry starts an empty registry that, like Distribution, has no referrers API.
func NewRegistry(t testing.TB) *Registry { return newRegistry(t, false) }

// NewRegistryWithReferrers starts one that has the API.
func NewRegistryWithReferrers(t testing.TB) *Registry { return newRegistry(t, true) }

func newRegistry(t testing.TB, referrers bool) *Registry {
	all := &repositories{referrers: referrers, byName: map[string]*repository{}}
	front := rig.NewFront(all)
	t.Cleanup(front.Close)
	return &Registry{Registry: front, Store: fixture.Store{Client: front.Direct}, Host: front.Host, repositories: all}
}

// repositories gives each name a registry of its own, since one registry would share its blobs among all names.
type repositories struct {
	referrers bool

	mu     sync.Mutex
	byName map[string]*repository
}

func (rs *repositories) named(name string) *repository {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byName[name] == nil {
		handler := memory.New(memory.Logger(log.New(io.Discard, "", 0)), memory.WithReferrersSupport(rs.referrers))
		rs.byName[name] = &repository{name: name, handler: newLedger(handler)}
	}
	return rs.byName[name]
}

var route = regexp.MustCompile(`^/v2/(.+)/(blobs/uploads|blobs|manifests|tags|referrers)/([^/]*)$`)

func (rs *repositories) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	match := route.FindStringSubmatch(r.URL.Path)
	if match == nil {
		rs.named("").handler.ServeHTTP(w, r)
		return
	}
	repository, kind, ref := rs.named(match[1]), match[2], match[3]
	switch query := r.URL.Query(); {
	case kind == "blobs/uploads" && query.Has("mount"):
		repository.mount(w, r, rs.named(query.Get("from")), query.Get("mount"))
	case kind == "blobs/uploads":
		repository.upload(w, r)
	case kind == "blobs" && r.Method == http.MethodGet:
		repository.getBlob(w, r, ref)
	case kind == "manifests" && r.Method == http.MethodPut:
		repository.putManifest(w, r, ref)
	case kind == "manifests" && r.Method == http.MethodDelete:
		repository.deleteManifest(w, r, ref)
	case kind == "referrers" && rs.referrers:
		repository.listReferrers(w, r)
	default:
		repository.handler.ServeHTTP(w, r)
	}
}
