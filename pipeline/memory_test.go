package pipeline_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// gate holds requests until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func (w *world) newGate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	// Only a test that has failed gets this far, and would otherwise hang.
	watchdog := time.AfterFunc(30*time.Second, func() {
		w.Error("what the gate waits for never came")
		g.reach()
		g.open()
	})
	w.Cleanup(func() {
		watchdog.Stop()
		g.open()
	})
	return g
}

func (g *gate) hold(w http.ResponseWriter, r *http.Request, next http.Handler) {
	g.reach()
	<-g.opened
	next.ServeHTTP(w, r)
}

// follow holds requests until one has reached the gate.
func (g *gate) follow(w http.ResponseWriter, r *http.Request, next http.Handler) {
	<-g.reached
	next.ServeHTTP(w, r)
}

// publishBesideAHungHost publishes with the least memory. The repository "free" begins once the gate is reached, and
// must be tagged before it opens.
func (w *world) publishBesideAHungHost(hung *gate) outcome {
	limit := debug.SetMemoryLimit(1)
	restore := sync.OnceFunc(func() { debug.SetMemoryLimit(limit) })
	defer restore()
	w.options.Events = func(pipeline.Event) { restore() } // the run has its budget by now
	w.up.SetHook(fake.On("/free/", hung.follow))
	w.mirror.SetHook(fake.On("^PUT /v2/free/manifests/1", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		hung.open()
		next.ServeHTTP(rw, r)
	}))
	return w.publish()
}

func TestAHostThatHangsHoldsNoOtherImagesPatch(t *testing.T) {
	files := make([]File, 20_000) // more than the least budget has room for
	for i := range files {
		files[i] = Data(fmt.Sprint("data/", i), nil)
	}
	large, tini := List(foreignHelper(files...)), TinyELF(arm64, "new")
	for _, from := range []string{"url", "image"} {
		t.Run(from, func(t *testing.T) {
			w := newSerialWorld(t)
			other, hung := fake.NewRegistry(t), w.newGate()
			other.Push("tini:1", List(Image{Entry: arm64, Layers: []Blob{Layer(Program("sbin/tini", tini))}}.Build()))
			other.SetHook(fake.On("/blobs/", hung.hold))
			server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				hung.hold(rw, r, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(tini) }))
			}))
			defer server.Close()
			source := map[string]string{
				"url":   fmt.Sprintf("url: '%s', sha256: {arm64: %s}", server.URL, digest.FromBytes(tini).Encoded()),
				"image": "image: '" + other.Host + "/tini:1'",
			}[from]
			w.up.Push("held:1", large)
			w.up.Push("free:1", large)
			w.write("tini-arm64", string(tini))
			w.config("images:", "- {source: '${UP}/held:1', patch: {files: {/sbin/tini: {"+source+"}}}}",
				"- {source: '${UP}/free:1', patch: {"+helperFromFile+"}}")
			w.publishBesideAHungHost(hung).is(pipeline.Mended, pipeline.Mended)
		})
	}
}

func TestAHostThatHangsHoldsNoOtherHostsLargeConfig(t *testing.T) {
	w := newSerialWorld(t)
	withLargeConfig := func(name string) Manifest {
		child := TinyImage(amd64, name)
		child.Labels = map[string]string{"padding": strings.Repeat("x", 1<<20)}
		return List(child.Build())
	}
	other, hung := fake.NewRegistry(t), w.newGate()
	held := other.Push("held:1", withLargeConfig("held"))
	other.SetHook(fake.On("^GET .*"+held.Children[0].Blobs[0].Digest.String(), hung.hold))
	w.up.Push("free:1", withLargeConfig("free"))
	w.config("images: ['" + other.Host + "/held:1', '${UP}/free:1']")
	w.publishBesideAHungHost(hung).is(pipeline.Healthy, pipeline.Healthy)
}
