package pipeline_test

import (
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

var danglingLink = Hardlink("srv/alias", Data("srv/removed", nil))

func TestABadLayerStopsAnImageUnlessItIsAllowed(t *testing.T) {
	w := newWorld(t)
	padded := baseLayer(arm64, "1")
	padded = Blob{DiffID: padded.DiffID, Content: append(Gzip(padded.Content), 0, 0)}
	padded.Descriptor = NewBlob(ocispec.MediaTypeImageLayerGzip, padded.Content).Descriptor
	w.pushVendor(vendorImage(arm64, padded, arm64, danglingLink))
	w.config("images: ['${UP}/app:1']")
	w.has(w.publish().is(pipeline.Faulty).String(), "in layer 1 ("+padded.Digest.String()+"), bytes follow the gzip stream",
		"/srv/alias is a hard link to /srv/removed", "linux/amd64 is healthy")

	// This run takes the layers' facts from the cache.
	w.config("images: {source: '${UP}/app:1', allow: [{code: bad-layer, path: /srv/alias, reason: tried}]}")
	w.publish().is(pipeline.Faulty)
	equal(w, "tag", w.mirror.Digest("app:1"), "")

	w.config("images: {source: '${UP}/app:1', allow: [{code: bad-layer, reason: tried}]}")
	w.publish().ok()
	equal(w, "tag", w.mirror.Digest("app:1"), w.up.Digest("app:1"))
}

func TestWhatOnlyOtherRuntimesRefuseIsAWarning(t *testing.T) {
	w := newWorld(t)
	w.pushVendor(vendorImage(arm64, baseLayer(arm64, "1"), arm64, Data("notes", nil), Data("notes", nil)))
	w.config("images: ['${UP}/app:1']")
	found := w.publish().ok().finding(finding.BadLayer)
	equal(w, "severity", found.Severity, finding.Warning)
	w.has(found.Message+found.Next, "/notes has more than one entry", "if none of your nodes")
}

func TestAPatchRepairsABadLayerOnlyBySwappingIt(t *testing.T) {
	w := newWorld(t)
	w.pushVendor(foreignHelper(danglingLink))
	w.patch(helperFromFile)
	w.has(w.publish().is(pipeline.Faulty).String(), "in the patched image, in layer 2")
	equal(w, "tag", w.mirror.Digest("app:1"), "")

	badBase := PlainLayer(Program("bin/sh", TinyELF(arm64, "sh")), danglingLink)
	w.up.Push("base:bad", Image{Entry: arm64, OCI: true, Layers: []Blob{badBase}}.Build())
	w.pushBase("1")
	w.pushVendor(vendorImage(arm64, badBase, arm64))
	w.patch("base: {from: '${UP}/base:bad', to: '${UP}/base:1'}")
	w.publish().is(pipeline.Mended)
}

func TestAPatchUnderALinkedFolderKeepsTheLink(t *testing.T) {
	w := newWorld(t)
	base := PlainLayer(Program("usr/sbin/tini", TinyELF(amd64, "old")), Symlink("sbin", "usr/sbin"))
	layers := []Blob{base, PlainLayer(Program("app", TinyELF(arm64, "app")))}
	w.pushVendor(Image{Entry: arm64, OCI: true, Entrypoint: []string{"/app"}, Layers: layers}.Build())
	w.patch(helperFromFile)
	w.publish().is(pipeline.Mended)
	equal(w, "the layer", topLayer(w.patched()), "usr/ 755 0:0\nusr/sbin/ 755 0:0\nusr/sbin/tini 755 0:0")
}
