package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// publishedEarlier leaves an unsigned mirror and a lock, as of a release that compressed the golden patch's layer
// with the standard library at some level. It gives the index.
func (w *world) publishedEarlier(level int) Manifest {
	w.goldenPatch()
	w.write("images.yaml", strings.Replace(w.read("images.yaml"), "signing: {key: cosign.key}\n", "", 1))
	w.publish().ok()
	now := w.mirror.Pull("app:1")
	patched := now.Children[1]
	layer := patched.Blobs[len(patched.Blobs)-1]

	var packed bytes.Buffer
	compressor := Must(gzip.NewWriterLevel(&packed, level))
	Must(io.Copy(compressor, Must(gzip.NewReader(bytes.NewReader(layer.Content)))))
	Check(compressor.Close())
	earlierLayer := NewBlob(ocispec.MediaTypeImageLayerGzip, packed.Bytes())
	earlierPatched := withChild(patched, layer, earlierLayer)
	earlierPatched.Blobs[len(patched.Blobs)-1] = earlierLayer
	earlier := withChild(now, patched.Blob, earlierPatched.Blob)
	earlier.Children[1] = earlierPatched

	w.emptyMirror()
	w.write("images.lock", strings.NewReplacer(
		layer.Digest.String(), earlierLayer.Digest.String(),
		patched.Digest.String(), earlierPatched.Digest.String(),
		now.Digest.String(), earlier.Digest.String(),
	).Replace(w.read("images.lock")))
	return w.mirror.Push("app:1", earlier)
}

// withChild changes one descriptor in a manifest's text, and nothing else.
func withChild(m Manifest, was, now Blob) Manifest {
	spell := func(b Blob) []byte {
		return fmt.Appendf(nil, `"digest":%s,"size":%d`, Must(json.Marshal(b.Digest)), b.Size)
	}
	if !bytes.Contains(m.Content, spell(was)) {
		panic("no such descriptor in " + string(m.Content))
	}
	m.Blob = NewBlob(m.MediaType, bytes.Replace(m.Content, spell(was), spell(now), 1))
	return m
}

func (w *world) emptyMirror() {
	w.mirror = fake.NewRegistry(w.T)
	w.variables["MIRROR"] = w.mirror.Host
}

func (w *world) publishWith(how pipeline.PublishOptions) func() outcome {
	return func() outcome { return call(w, pipeline.Publish, how) }
}

func TestALockOfTheFormerCompressorGivesItsGoldenDigest(t *testing.T) {
	if !HasFormerGzip() {
		t.Skip("this Go compresses in another way")
	}
	w := newWorld(t)
	earlier := w.publishedEarlier(gzip.DefaultCompression)
	for _, how := range []pipeline.PublishOptions{{Locked: true}, {}, {Refresh: true}} {
		w.emptyMirror()
		image := w.publishWith(how)().is(pipeline.Mended).Images[0]
		equal(w, "the layer", image.Platforms[1].Patch.Layer,
			"sha256:e261a687ae93b73b5a708afaccc1edc5abe184667cb752afa7d3194095d81cd8")
		equal(w, "the image", w.patched().Digest, "sha256:85ec42d67dc66c70c17d8b9e45f8a4b842f0b16aa576019c5fb26e0372cd5ca8")
		equal(w, "the index", image.Digest, earlier.Digest)
		w.verify().is(pipeline.Healthy)
	}
}

// No build of fixarch can write this level again, as none by Go 1.27 can write what Go 1.26 did.
const unrepeatable = gzip.NoCompression

func TestAPatchThatIsCompressedAnotherWayStaysWhereItIs(t *testing.T) {
	w := newWorld(t)
	earlier := w.publishedEarlier(unrepeatable)
	blobs := earlier.Children[1].Blobs
	stays := func(how pipeline.PublishOptions) {
		t.Helper()
		image := w.noWrites(w.publishWith(how)).ok().Images[0]
		equal(w, "the index", image.Digest, earlier.Digest)
		equal(w, "the record", image.Platforms[1].Patch.Layer, blobs[len(blobs)-1].Digest)
	}
	for _, how := range []pipeline.PublishOptions{{}, {Recheck: true}, {Locked: true, Recheck: true}, {Refresh: true}} {
		stays(how)
	}
	Check(os.Remove(w.options.Lock))
	equal(w, "the plan without a lock", w.plan().ok().Images[0].Digest, earlier.Digest)
	stays(pipeline.PublishOptions{})

	w.write("moved/tini-arm64", w.read("tini-arm64"))
	w.write("images.yaml", strings.Replace(w.read("images.yaml"), "./tini-arm64", "moved/tini-arm64", 1))
	stays(pipeline.PublishOptions{})

	w.write("moved/tini-arm64", string(TinyELF(arm64, "newer")))
	equal(w, "a changed file leaves the tag", w.publish().ok().Images[0].Digest == earlier.Digest, false)
}

func TestAnotherCompressionThatNobodyVouchesForIsReplaced(t *testing.T) {
	w := newWorld(t)
	earlier := w.publishedEarlier(unrepeatable)
	Check(os.Remove(w.options.Lock))
	w.goldenPatch()
	equal(w, "an unsigned copy is kept", w.publish().ok().Images[0].Digest == earlier.Digest, false)
}

func TestALockedLayerThatCannotBeHadSaysWhatToDo(t *testing.T) {
	w := newWorld(t)
	w.publishedEarlier(unrepeatable)
	w.emptyMirror()
	refused := w.publishWith(pipeline.PublishOptions{Locked: true})().is(pipeline.Faulty)
	w.has(refused.String(), "the mirror lacks the lock's layer", "import the image", "without --locked")
	equal(w, "the tag", w.mirror.Digest("app:1"), digest.Digest(""))
	w.publish().is(pipeline.Mended)
}
