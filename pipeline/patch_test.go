package pipeline_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// Plain layers have digests that no compressor can change.

func baseLayer(platform, build string) Blob {
	return PlainLayer(Program("bin/sh", TinyELF(platform, "sh "+build)))
}

func (w *world) pushBase(build string) Manifest {
	var children []Manifest
	for _, platform := range []string{amd64, arm64} {
		children = append(children,
			Image{Entry: platform, OCI: true, Layers: []Blob{baseLayer(platform, build)}}.Build())
	}
	return w.up.Push("base:1", List(children...))
}

// vendorImage has a base and a helper for any platform, and a program for its own.
func vendorImage(platform string, base Blob, helper string, more ...File) Manifest {
	more = append(more, Program("app", TinyELF(platform, "app")), Program("sbin/tini", TinyELF(helper, "old")))
	layers := []Blob{base, PlainLayer(more...)}
	return Image{Entry: platform, OCI: true, Entrypoint: []string{"/app"}, Layers: layers}.Build()
}

// pushVendor pushes app:1 with a healthy amd64, and the given images.
func (w *world) pushVendor(others ...Manifest) Manifest {
	return w.up.Push("app:1", List(append([]Manifest{vendorImage(amd64, baseLayer(amd64, "1"), amd64)}, others...)...))
}

func foreignHelper(more ...File) Manifest {
	return vendorImage(arm64, baseLayer(arm64, "1"), amd64, more...)
}

func foreignBase(build string) Manifest { return vendorImage(arm64, baseLayer(amd64, build), arm64) }

const helperFromFile = "files: {/sbin/tini: {file: './tini-{arch}'}}"

func (w *world) patch(patch string, more ...string) {
	w.write("tini-arm64", string(TinyELF(arm64, "new")))
	w.signed(append(more, "images: {source: '${UP}/app:1', patch: {"+patch+"}}")...)
}

func (w *world) patched() Manifest { return w.mirror.Pull("app:1").Children[1] }

// topLayer lists the members of the patch's layer.
func topLayer(m Manifest) string {
	var lines []string
	archive := tar.NewReader(Must(gzip.NewReader(bytes.NewReader(m.Blobs[len(m.Blobs)-1].Content))))
	for h, err := archive.Next(); err != io.EOF; h, err = archive.Next() {
		Check(err)
		capabilities := strings.ReplaceAll(h.PAXRecords[capability], bindService, "net")
		line := fmt.Sprintf("%s %o %d:%d %s%s", h.Name, h.Mode, h.Uid, h.Gid, h.Linkname, capabilities)
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

const capability = "SCHILY.xattr.security.capability"

var bindService = File{}.WithCapabilities(1 << 10).PAXRecords[capability]

// goldenPatch sets up the patch whose digests are known, and gives its source.
func (w *world) goldenPatch() Manifest {
	w.pushBase("1")
	w.patch("base: '${UP}/base:1', files: {/bin/stray: remove, /sbin/tini: {file: ./tini-arm64}}")
	return w.pushVendor(vendorImage(arm64, baseLayer(amd64, "1"), amd64, Program("bin/stray", TinyELF(s390x, ""))))
}

func TestAPatchGivesItsGoldenDigest(t *testing.T) {
	w := newWorld(t)
	source := w.goldenPatch()
	planned := w.noWrites(w.plan).is(pipeline.Mended).Images[0]
	image := w.publish().is(pipeline.Mended).Images[0]
	equal(w, "the plan's digest", planned.Digest, image.Digest)
	equal(w, "the action", image.Platforms[1].Action, pipeline.Patch)
	equal(w, "the healthy image", w.mirror.Pull("app:1").Children[0].Digest, source.Children[0].Digest)
	equal(w, "the layer", image.Platforms[1].Patch.Layer,
		"sha256:51a39a1d3079b0ece5d9e93f9c7dc521cd0b6514ffe2b65bd7e734830ad79adf")
	equal(w, "the image", w.patched().Digest, "sha256:e033ee09b26846b472b6c9fa279b38412425f9241b6d0989cd7ac10dd4208892")
	w.verify().is(pipeline.Healthy)
}

func TestAReplacedFileKeepsItsAttributesLinksAndFolders(t *testing.T) {
	w := newWorld(t)
	tool := Program("opt/real/tool", TinyELF(amd64, "tool")).WithCapabilities(1 << 10)
	folder := File{Header: tar.Header{Name: "opt/real/", Typeflag: tar.TypeDir, Mode: 0o2775, Uid: 9}}
	// Runtimes apply the link's header to the file.
	hardLink := Hardlink("bin/twin", tool)
	hardLink.Mode, hardLink.Uid, hardLink.Gid = 0o4755, 7, 8
	w.pushVendor(vendorImage(arm64, baseLayer(arm64, "1"), arm64, folder, tool, hardLink,
		Symlink("bin/tool", "/opt/link/tool"), Symlink("opt/link", "real")))
	w.write("notes", "text")
	w.patch("files: {/bin/tool: {file: tini-arm64}, /opt/link/new/libz.so.1: {file: tini-arm64}, " +
		"/notes: {file: notes, add: true}}")
	w.publish().ok()
	equal(w, "the layer", topLayer(w.patched()), `bin/ 755 0:0
notes 644 0:0
opt/ 755 0:0
opt/real/ 2775 9:0
opt/real/new/ 755 0:0
opt/real/new/libz.so.1 755 0:0
opt/real/tool 4755 7:8 net
bin/twin 4755 7:8 opt/real/toolnet`)

	first := w.patched().Blobs[3].Digest
	w.patch("files: {/bin/twin: {file: tini-arm64}, /opt/link/new/libz.so.1: {file: tini-arm64}}")
	w.publish().ok()
	w.has(topLayer(w.patched()), "bin/twin 4755 7:8 net", "opt/real/tool 4755 7:8 bin/twin")
	equal(w, "another patch gives the same layer", w.patched().Blobs[3].Digest == first, false)
}

// serve gives the address of one download, and counts its requests.
func (w *world) serve(content []byte) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = response.Write(content)
	}))
	w.Cleanup(server.Close)
	return server.URL + "/tini?token=secret", requests
}

func TestEveryKindOfSourceGivesTheSameImage(t *testing.T) {
	w := newWorld(t)
	w.pushVendor(foreignHelper())
	w.patch(helperFromFile)
	want := w.publish().ok().Images[0].Digest

	tini := TinyELF(arm64, "new")
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	Must(Must(archive.Create("v1/tini")).Write(tini))
	Check(archive.Close())
	w.up.Push("tini:1", List(TinyImage(amd64, "").Build(), Image{Entry: arm64, Layers: []Blob{
		ZstdLayer(Program("usr/bin/tini-1", tini), Symlink("sbin/tini", "../usr/bin/tini-1")),
	}}.Build()))
	download := func(content []byte, more string) string {
		address, _ := w.serve(content)
		return fmt.Sprintf("url: '%s', sha256: {arm64: %s}%s", address, digest.FromBytes(content).Encoded(), more)
	}
	for _, source := range []string{
		"image: '${UP}/tini:{tag}'", download(tini, ""), download(zipped.Bytes(), ", path: v1/tini"),
		download(Gzip(Tar(Data("README", nil), Program("./v1/tini", tini))), ", path: v1/tini"),
	} {
		w.patch("files: {/sbin/tini: {" + source + "}}")
		result := w.publish().ok()
		equal(w, source, result.Images[0].Digest, want)
		w.lacks(result.String()+w.read("images.lock"), "secret")
	}
}

func TestAPatchThatDoesNotFitFailsItsImageAndTheTagStays(t *testing.T) {
	w := newWorld(t)
	w.pushBase("2")
	w.pushVendor(foreignHelper(Symlink("sbin/init", "tini")))
	w.patch(helperFromFile)
	held := w.publish().ok().Images[0].Digest
	address, _ := w.serve([]byte("other"))
	w.write("tini.tar", string(Tar(Program("v1/tini", nil))))
	w.write("wrong", string(TinyELF(s390x, "")))
	zeros := strings.Repeat("0", 64)
	for patch, reason := range map[string]string{
		"files: {/sbin/tini: {file: wrong}}":                                            "in the patched image",
		"base: '${UP}/base:1'":                                                          "does not start with the layers",
		"files: {/sbin/tinny: {file: tini-arm64}}":                                      "the image has no such file",
		"files: {/sbin/tinny: remove}":                                                  "the image has no such file",
		"files: {/sbin: {file: tini-arm64}}":                                            "not a regular file",
		"files: {/app/libz.so: {file: tini-arm64}}":                                     "/app is not a folder",
		"files: {/sbin/tini: {file: absent}}":                                           "check `file`",
		"files: {/sbin/tini: {file: tini.tar, path: tini}}":                             "such as v1/tini",
		"files: {/sbin/tini: {file: tini-arm64, path: tini}}":                           "remove `path`",
		"files: {/sbin/tini: {image: '${UP}/base:1'}}":                                  "has no file /sbin/tini",
		"files: {/sbin/tini: go}":                                                       "no Go build info",
		"files: {/sbin/tini: remove, /sbin/init: {file: tini-arm64}}":                   "are one file",
		"files: {/sbin/tini: {file: tini-arm64, sha256: " + zeros + "}}":                "images.yaml says 0000",
		"files: {/sbin/tini: {url: '" + address + "', sha256: " + zeros + "}}":          "images.yaml says 0000",
		"files: {/sbin/tini: {url: '" + address + "', sha256: {s390x: " + zeros + "}}}": "no checksum for linux/arm64",
	} {
		w.patch(patch)
		result := w.noWrites(w.publish)
		equal(w, patch+" passes", result.passed(), false)
		w.has(result.String(), reason)
		equal(w, "the tag", w.mirror.Digest("app:1"), held)
	}
}

func TestAutoTriesTheRecipeOnlyAfterThePatch(t *testing.T) {
	w := newWorld(t)
	w.pushVendor(foreignHelper())
	w.write("context/Dockerfile", "FROM scratch")
	w.write("tini", string(TinyELF(arm64, "")))
	for _, c := range []struct {
		target string
		want   pipeline.Action
	}{{"/sbin/tini", pipeline.Patch}, {"/app", pipeline.Rebuild}, {"/absent", pipeline.Rebuild}} {
		w.config("images: {source: '${UP}/app:1', recipe: {context: context}, " +
			"patch: {files: {" + c.target + ": {file: tini}}}}")
		equal(w, c.target, w.publish().ok().Images[0].Platforms[1].Action, c.want)
	}
}

func TestAPatchLeavesHealthyAndRelabelledPlatformsAlone(t *testing.T) {
	w := newWorld(t)
	mislabelled := TinyImage(arm64, "1")
	mislabelled.Config = amd64
	w.pushVendor(mislabelled.Build())
	w.patch("files: {/absent: {file: absent}}")
	platforms := w.publish().ok().Images[0].Platforms
	equal(w, "actions", platforms[0].Action+" "+platforms[1].Action, "keep relabel")
}

func TestAMissingPlatformNeedsAllNativeCodeCovered(t *testing.T) {
	w := newWorld(t)
	w.pushBase("1")
	sibling := vendorImage(amd64, baseLayer(amd64, "1"), amd64, Data("opt/plugin.so", TinyELF(amd64, "")))
	w.up.Push("app:1", sibling)
	const covered = "base: '${UP}/base:1', files: {/app: {file: tini-arm64}, /sbin/tini: {file: tini-arm64}"
	w.patch(covered+"}", "platforms: [amd64, arm64]")
	w.has(w.publish().is(pipeline.Faulty).finding(finding.ForeignFile).Message, "in the patched image, /opt/plugin.so")

	w.patch(covered+", /opt/plugin.so: remove}", "platforms: [amd64, arm64]")
	equal(w, "the sibling", w.publish().ok().Images[0].Platforms[1].Patch.Sibling, amd64)
	equal(w, "its digest", w.mirror.Pull("app:1").Children[0].Digest, sibling.Digest)
	made := w.patched().Digest

	w.up.Push("app:1", List(sibling))
	w.patch(covered+", /opt/plugin.so: remove}", "platforms: arm64")
	w.publish().ok()
	equal(w, "without its sibling on the mirror", w.mirror.Pull("app:1").Children[0].Digest, made)
}

func TestTheLockPinsWhatAPatchUsed(t *testing.T) {
	w := newWorld(t)
	pushTini := func(build string) {
		w.up.Push("tini:1",
			Image{Entry: arm64, Layers: []Blob{Layer(Program("sbin/tini", TinyELF(arm64, build)))}}.Build())
	}
	pushTini("1")
	first := w.pushBase("1")
	w.pushVendor(foreignBase("1"))
	address, downloads := w.serve([]byte("text"))
	w.write("local", "one")
	w.patch(fmt.Sprintf("base: '${UP}/base:1', files: {/sbin/tini: {image: '${UP}/tini:1'}, "+
		"/local: {file: local, add: true}, /text: {url: '%s', sha256: %s, add: true}}", address, digest.FromString("text")))
	record := func(o outcome) *pipeline.PatchRecord { return o.ok().Images[0].Platforms[1].Patch }
	tini := record(w.publish()).Files[1].SourceDigest

	pushTini("2")
	second := w.pushBase("2")
	w.up.Requests()
	equal(w, "the record of an unchanged run", record(w.noWrites(w.publish)).Base.ToDigest, first.Digest)
	w.lacks(strings.Join(w.up.Requests(), "\n"), "/blobs/", "/base/", "/tini/")
	w.noWrites(w.recheck).ok()
	equal(w, "downloads", downloads.Load(), 1)

	w.write("local", "two")
	w.has(call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true}).is(pipeline.Faulty).String(), "has changed")
	again := record(w.publish())
	equal(w, "the local file", again.Files[0].Digest, digest.FromString("two"))
	equal(w, "the pins", again.Base.ToDigest+again.Files[1].SourceDigest, first.Digest+tini)

	refreshed := record(call(w, pipeline.Publish, pipeline.PublishOptions{Refresh: true}))
	equal(w, "the bases after a refresh", refreshed.Base.FromDigest+refreshed.Base.ToDigest, first.Digest+second.Digest)
	equal(w, "tini after a refresh", refreshed.Files[1].SourceDigest, w.up.Digest("tini:1"))

	third := w.pushBase("3")
	w.pushVendor(foreignBase("3"))
	equal(w, "the base of a moved source", record(w.publish()).Base.ToDigest, third.Digest)

	want := w.mirror.Digest("app:1")
	w.pushBase("4")
	w.mirror.Delete("app/manifests/" + w.patched().Digest.String())
	call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true, Recheck: true}).ok()
	equal(w, "what --locked restores", w.mirror.Pull("app:1").Digest, want)
}

func TestABaseIsFoundByDiffIDAtAnOlderDigest(t *testing.T) {
	w := newWorld(t)
	old := w.pushBase("1")
	w.pushBase("2")
	recompressed := Layer(Program("bin/sh", TinyELF(amd64, "sh 1")))
	w.pushVendor(vendorImage(arm64, recompressed, arm64))
	w.patch("base: {from: '${UP}/base@" + old.Digest.String() + "', to: '${UP}/base:1'}")
	base := w.publish().ok().Images[0].Platforms[1].Patch.Base
	equal(w, "the layers", fmt.Sprint(base.Removed, base.Added),
		fmt.Sprintf("[%s] [%s]", recompressed.Digest, baseLayer(arm64, "2").Digest))
	var config ocispec.Image
	Check(json.Unmarshal(w.patched().Blobs[0].Content, &config))
	equal(w, "the first diff ID", config.RootFS.DiffIDs[0], baseLayer(arm64, "2").DiffID)
}

func TestAPatchedImageKeepsItsIndexEntryAndFormat(t *testing.T) {
	w := newWorld(t)
	broken := TinyImage(amd64, "broken")
	broken.Entry = arm64
	entry := broken.Build()
	entry.Annotations = map[string]string{"vendor": "kept"}
	w.up.Push("app:1", List(TinyImage(amd64, "").Build(), entry))
	w.patch("files: {/app: {file: tini-arm64}}")
	first := w.publish().ok().Images[0].Digest
	equal(w, "the annotation", w.patched().Annotations["vendor"], "kept")
	equal(w, "the layer's type", w.patched().Blobs[2].MediaType, DockerLayer)
	equal(w, "the digest when the patched image is reused", w.noWrites(w.recheck).ok().Images[0].Digest, first)
}

func TestAPatchInPlaceIsRecognisedWithoutTheLock(t *testing.T) {
	w := newWorld(t)
	w.up, w.variables["UP"], w.options.Lock = w.mirror, w.mirror.Host, ""
	source := w.pushVendor(foreignHelper())
	w.patch(helperFromFile)
	w.publish().is(pipeline.Mended)
	equal(w, "the source of a second run", w.noWrites(w.publish).ok().Images[0].SourceDigest, source.Digest)
}

func TestAFindingEndsWithAPatchThatRepairsIt(t *testing.T) {
	w := newWorld(t)
	w.pushBase("1")
	w.up.Push("tini:1", TinyList("1", arm64))
	fill := strings.NewReplacer("BASE-IMAGE", "${UP}/base:1", "IMAGE", "'${UP}/tini:1'", "PATH", "/app", "\n", "\n  ")
	for want, broken := range map[string]Manifest{
		"patch:\n  base: BASE-IMAGE":                                      foreignBase("1"),
		"patch:\n  files:\n    /sbin/tini: {image: IMAGE, path: PATH}":    foreignHelper(),
		`"/bin/a: $${B}\n": {image: IMAGE, path: PATH}` + "\n    /sbin/t": foreignHelper(Program("bin/a: ${B}\n", TinyELF(amd64, ""))),
	} {
		w.pushVendor(broken)
		w.config("images:", "- source: ${UP}/app:1")
		f := w.plan().is(pipeline.Faulty).finding(finding.MixedBinaries)
		w.has(f.Patch, want)
		if strings.Contains(want, "base") {
			w.has(f.Message, "the base image")
			w.lacks(f.Next, "allow")
		}
		w.config("images:", "- source: ${UP}/app:1", "  "+fill.Replace(f.Patch))
		equal(w, "the lines of a repaired finding", w.publish().is(pipeline.Mended).finding(finding.MixedBinaries).Patch,
			"")
	}
}

func TestAPatchedImageIsRelabelledToo(t *testing.T) {
	w := newWorld(t)
	base := Layer(Data("notes", nil))
	base.MediaType = ocispec.MediaTypeImageLayer
	w.pushVendor(vendorImage(arm64, base, amd64))
	w.patch(helperFromFile)
	w.publish().is(pipeline.Mended).finding(finding.WrongCompression)
	equal(w, "the layer's type", w.patched().Blobs[1].MediaType, ocispec.MediaTypeImageLayerGzip)
}

func TestAMissingPlatformEndsWithThePatchThatMakesIt(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", Image{
		Entry: amd64, Entrypoint: []string{"/app"},
		Labels: map[string]string{ocispec.AnnotationRevision: "0123abc", ocispec.AnnotationBaseImageName: "debian:12"},
		Layers: []Blob{baseLayer(amd64, "1"), PlainLayer(Program("app", StandIn(amd64)))},
	}.Build())
	w.config("platforms: [amd64, arm64]", "images: ${UP}/app:1")
	equal(w, "the lines", w.plan().finding(finding.MissingPlatform).Patch,
		"patch:\n  base: debian:12\n  files:\n    /app: go  # example.com/stand-in at commit 0123abc")
}

func TestAPatchFindsAFileThatALayerWroteThroughALinkToAFolder(t *testing.T) {
	w := newWorld(t)
	tool := Program("opt/link/tool", TinyELF(amd64, "tool"))
	tool.Uid = 7
	w.pushVendor(foreignHelper(
		Folder("opt/real"), Symlink("opt/link", "real"), Data("opt/real/tool", nil), tool, Data("etc/tool", nil)))
	w.patch("files: {/opt/real/tool: {file: tini-arm64}, /sbin/tini: {file: tini-arm64}}")
	w.publish().is(pipeline.Mended)
	w.has(topLayer(w.patched()), "opt/real/tool 755 7:0")
}
