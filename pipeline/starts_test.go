package pipeline_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/lock"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// lacksALibrary is a manifest list whose arm64 does not start.
func lacksALibrary() Manifest {
	program := Dynamic{Platform: arm64, Interpreter: "/lib/ld.so", Needed: []string{"libgone.so"}}
	broken := Image{Entry: arm64, Entrypoint: []string{"/app[1]"}, Layers: []Blob{
		Layer(Program("app[1]", program.Bytes()), Program("lib/ld.so", GlibcLoader(arm64))),
	}}
	return List(TinyImage(amd64, "1").Build(), broken.Build())
}

func TestAFaultOfOnePlatformNamesItsHealthySibling(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", lacksALibrary())
	w.config("images: ['${UP}/app:1']")
	found := w.publish().is(pipeline.Faulty).finding(finding.LibraryMissing)
	w.has(found.Message, "/app[1] -> libgone.so: not found; searched /lib, /usr/lib", "linux/amd64 is healthy")
	equal(w, "tag", w.mirror.Digest("app:1"), "")
}

func TestDiffIDsAreCountedAndNeverRelabelled(t *testing.T) {
	w := newWorld(t)
	wrong := TinyImage(arm64, "1")
	wrong.Config, wrong.Layers[0].DiffID = amd64, digest.FromString("other")
	w.up.Push("app:value", List(wrong.Build()))
	whole := TinyImage(arm64, "1").Build()
	longer := Artifact(ocispec.Manifest{MediaType: DockerManifest}, whole.Blobs[0], whole.Blobs[1], whole.Blobs[1])
	w.up.Push("app:number", longer)
	w.config("images: ['${UP}/app:number', '${UP}/app:value']")
	result := w.publish().is(pipeline.Faulty, pipeline.Faulty)
	w.has(result.String(), "the config has 1 diff IDs, and the manifest has 2 layers", "and the config says sha256:")
	equal(w, "tags", w.mirror.Digest("app:value")+w.mirror.Digest("app:number"), "")
}

func TestWrongCompressionIsRelabelledWhereSomebodyFailsOnIt(t *testing.T) {
	program := Program("app", TinyELF(amd64, ""))
	for name, c := range map[string]struct {
		layer        Blob
		stated, want string
	}{
		"gzip called tar":           {Layer(program), ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerGzip},
		"zstd called tar":           {ZstdLayer(program), ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerZstd},
		"zstd called Docker's gzip": {ZstdLayer(program), DockerLayer, ocispec.MediaTypeImageLayerZstd},
		"tar called gzip":           {PlainLayer(program), DockerLayer, DockerLayer},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.layer.MediaType = c.stated
			image := Image{Entry: amd64, OCI: c.stated != DockerLayer, Cmd: []string{"/app"}, Layers: []Blob{c.layer}}
			source := w.up.Push("app:1", List(image.Build()))
			w.config("images: ['${UP}/app:1']")
			equal(w, "mended", w.publish().ok().finding(finding.WrongCompression).Mended, c.want != c.stated)
			mirrored := w.mirror.Pull("app:1")
			blobs := mirrored.Children[0].Blobs
			equal(w, "media type", blobs[1].MediaType, c.want)
			equal(w, "layer", blobs[1].Digest, c.layer.Digest)
			equal(w, "config", blobs[0].Digest, source.Children[0].Blobs[0].Digest)
			equal(w, "unchanged", mirrored.Digest == source.Digest, c.want == c.stated)
			w.verify().ok()
			w.noWrites(w.recheck).ok()
		})
	}
}

func TestAnImagePastTheLimitsOfAFileSystemSaysSo(t *testing.T) {
	w := newWorld(t)
	deep := strings.Repeat("d/", 1500)
	layer := Layer(Folder(deep), Symlink("link", deep), Data("link/"+deep+"file", nil))
	w.up.Push("app:1", Image{Entry: amd64, Layers: []Blob{layer}}.Build())
	w.config("images: ['${UP}/app:1']")
	w.has(w.publish().is(pipeline.Faulty).finding(finding.LimitExceeded).Message, "depth of folders")
}

// publishedUnderOlderRules leaves a mirror and a lock as a release that saw no fault in the image would.
func publishedUnderOlderRules(w *world, settings string) digest.Digest {
	source := w.up.Push("app:1", lacksALibrary())
	w.config("images: [{source: '${UP}/app:1', allow: {code: library-missing, reason: not seen}}]")
	w.publish().ok()
	locked := Must(lock.Load(w.options.Lock))
	entry := locked.Names["app:1"]
	entry.Rules, entry.Findings = 1, nil
	locked.Names["app:1"] = entry
	w.write("images.lock", string(Must(json.Marshal(locked))))
	w.config("images: [{source: '${UP}/app:1', " + settings + "}]")
	return source.Digest
}

func TestATagStaysWhenNewerRulesFindAnError(t *testing.T) {
	for _, settings := range []string{"strategy: auto", "platforms: [amd64, others]"} {
		t.Run(settings, func(t *testing.T) {
			w := newWorld(t)
			published := publishedUnderOlderRules(w, settings)
			var notes string
			for _, command := range []func() outcome{w.plan, w.verify, w.publish, w.publish} {
				notes = strings.Join(w.noWrites(command).is(pipeline.Faulty).Images[0].Notes, "\n")
				w.has(notes, "rules are newer", "allow: [{code: library-missing")
			}
			_, allowance, _ := strings.Cut(notes, "images.yaml: ")
			w.config("images: [{source: '${UP}/app:1', " + settings + ", " + allowance + "}]")
			w.noWrites(w.publish).is(pipeline.Healthy)
			equal(w, "tag", w.mirror.Digest("app:1"), published)
		})
	}
}

func TestTheRulesAreNotBlamedForASourceThatHasMoved(t *testing.T) {
	w := newWorld(t)
	publishedUnderOlderRules(w, "strategy: auto")
	w.up.Push("app:1", List(TinyImage(amd64, "2").Build(), lacksALibrary().Children[1]))
	w.lacks(w.publish().is(pipeline.Faulty).String(), "rules are newer")
}
