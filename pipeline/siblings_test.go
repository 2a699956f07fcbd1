package pipeline_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/recipes"
)

// withWorker is an image whose script may start a worker that needs a library.
func withWorker(platform, helper string, hasLibrary bool) Manifest {
	files := []File{
		Program("bin/sh", TinyELF(platform, "sh")), Program("sbin/tini", TinyELF(helper, "tini")),
		Program("lib/ld.so", GlibcLoader(platform)), Program("entry", []byte("#!/bin/sh\n[ -z \"$WORK\" ] || /srv/worker\n:\n")),
		Program("srv/worker", Dynamic{Platform: platform, Interpreter: "/lib/ld.so", Needed: []string{"libwork.so"}}.Bytes()),
	}
	if hasLibrary {
		files = append(files, Data("lib/libwork.so", Dynamic{Platform: platform}.Bytes()))
	}
	return Image{Entry: platform, OCI: true, Entrypoint: []string{"/entry"}, Layers: []Blob{PlainLayer(files...)}}.Build()
}

func (w *world) expectSiblingsError(o outcome, prefix string) {
	w.Helper()
	isIt := func(f finding.Finding) bool {
		return f.Counts() && f.Code == finding.LibraryMissing && f.Platform == arm64 &&
			strings.HasPrefix(f.Message, prefix) && strings.Contains(f.Message, "its sibling linux/amd64")
	}
	if image := o.Images[0]; image.Status != pipeline.Faulty || !slices.ContainsFunc(image.Findings, isIt) {
		w.Errorf("got %+v", image)
	}
	equal(w, "the mirror's tag", w.mirror.Digest("app:1"), "")
}

func TestAPatchedPlatformIsHeldToItsSiblings(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", List(withWorker(amd64, amd64, true), withWorker(arm64, amd64, false)))
	w.patch(helperFromFile)
	w.expectSiblingsError(w.publish(), "in the patched image")

	w.write("libwork.so", string(Dynamic{Platform: arm64}.Bytes()))
	w.patch("files: {/sbin/tini: {file: './tini-{arch}'}, /usr/lib/libwork.so: {file: libwork.so}}")
	equal(w, "the action", w.publish().ok().Images[0].Platforms[1].Action, pipeline.Patch)
}

func TestARebuiltPlatformIsHeldToItsSiblings(t *testing.T) {
	for name, settings := range map[string]string{
		"those of the source": "", "those that are rebuilt too": "strategy: rebuild, platforms: [amd64, arm64],",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.Push("app:1", List(withWorker(amd64, amd64, true), withWorker(arm64, amd64, true)))
			w.write("app/Dockerfile", "FROM scratch")
			w.config("images: {source: '${UP}/app:1', " + settings + " recipe: {context: app}}")
			isRight := false
			w.builder.OnBuild = func(build *recipes.Build) (Manifest, map[string]digest.Digest, error) {
				platform := build.Platform.String()
				return withWorker(platform, platform, isRight || platform == amd64), nil, nil
			}
			w.expectSiblingsError(w.publish(), "in the rebuilt image")
			isRight = true
			w.publish().ok()
		})
	}
}

func TestASiblingThatIsLeftOutIsNotDownloaded(t *testing.T) {
	w := newWorld(t)
	sibling := withWorker(amd64, amd64, true)
	w.up.Push("app:1", List(sibling, withWorker(arm64, arm64, false)))
	w.up.Delete("app/blobs/" + sibling.Blobs[0].Digest.String())
	w.config("images: {source: '${UP}/app:1', platforms: [arm64]}")
	findings := w.publish().ok().Images[0].Findings
	if len(findings) != 1 || findings[0].Severity != finding.Warning {
		t.Errorf("got %+v", findings)
	}
}
