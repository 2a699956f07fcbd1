package pipeline_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// This file has what waits for a long layer's download to begin, and what does not.

// pushLong gives app:1 one layer, which is long.
func (w *world) pushLong() (config, layer Blob) {
	image := TinyImage(amd64, "a")
	image.Layers = []Blob{Layer(Program("app", TinyELF(amd64, "a")), Data("noise", Noise(0, 5<<20)))}
	built := w.up.Push("app:1", image.Build())
	w.config("images: ${UP}/app:1")
	return built.Blobs[0], built.Blobs[1]
}

func asksFor(blob Blob) string { return "^(GET|HEAD) .*/blobs/" + blob.Digest.String() }

func TestALongLayerIsAskedForBeforeItsConfigAndAttachments(t *testing.T) {
	w := newWorld(t)
	config, layer := w.pushLong()
	rest := w.newGate()
	w.up.SetHook(fake.Chain(
		fake.On(asksFor(config)+"|/sha256-", rest.hold),
		fake.On(asksFor(layer), func(response http.ResponseWriter, r *http.Request, next http.Handler) {
			select {
			case <-rest.reached:
				t.Error("another request came before the layer was answered")
			case <-time.After(50 * time.Millisecond):
			}
			// The rest need not wait for the layer's end.
			next.ServeHTTP(pausedAfterHeader{response, rest.reached}, r)
			rest.open()
		}),
	))
	w.publish().ok()
}

// pausedAfterHeader sends no body until a channel is closed.
type pausedAfterHeader struct {
	http.ResponseWriter
	until <-chan struct{}
}

func (p pausedAfterHeader) Write(body []byte) (int, error) {
	Check(http.NewResponseController(p.ResponseWriter).Flush())
	<-p.until
	return p.ResponseWriter.Write(body)
}

func TestALayerThatIsNotDownloadedHasNoHeadStart(t *testing.T) {
	w := newWorld(t)
	config, layer := w.pushLong()
	w.options.CacheDir = w.path("cache")
	w.plan().ok()
	configs := w.newGate()
	configs.open()
	w.up.SetHook(fake.Chain(fake.On(asksFor(config), configs.hold), fake.On(asksFor(layer), configs.follow)))
	w.up.Requests()
	w.plan().ok()
	equal(w, "downloads of the layer", matching(w.up.Requests(), "^GET .*"+layer.Digest.String()), 0)
}

func TestALongLayerThatIsGoneHoldsNothingUp(t *testing.T) {
	w := newWorld(t)
	_, layer := w.pushLong()
	w.up.Delete("app/blobs/" + layer.Digest.String())
	w.has(w.publish().is(pipeline.Faulty).String(), layer.Digest.String()+" is gone")
}
