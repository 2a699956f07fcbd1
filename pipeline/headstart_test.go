package pipeline_test

import (
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// pushLong gives app:1 one layer, which is long enough for a head start.
func (w *world) pushLong() (config, layer Blob) {
	image := TinyImage(amd64, "a")
	image.Layers = []Blob{Layer(Program("app", TinyELF(amd64, "a")), Data("noise", Noise(0, 3<<20)))}
	built := w.up.Push("app:1", image.Build())
	w.config("images: ${UP}/app:1")
	return built.Blobs[0], built.Blobs[1]
}

// Otherwise a source that hangs would use up the layer's attempts, and only then those of the rest.
func TestALongLayersHeadStartWaitsForNoAnswer(t *testing.T) {
	w := newWorld(t)
	config, layer := w.pushLong()
	configs, survey := w.newGate(), w.newGate()
	configs.open()
	survey.open()
	w.up.SetHook(fake.Chain(
		fake.On("^GET .*"+config.Digest.String(), configs.hold),
		fake.On("/sha256-", survey.hold),
		fake.On("^GET .*"+layer.Digest.String(), fake.Chain(configs.follow, survey.follow)),
	))
	w.publish().ok()
}
