package pipeline_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// These tests are about answers that could pass for "not there", while the thing is there.

func lostOnce(pattern string) rig.Hook { return fake.On(pattern, fake.First(1, fake.NoRoute)) }

func refusingToRead(m Manifest) rig.Hook {
	return fake.On("^(GET|HEAD) .*"+m.Digest.String(), fake.Status(http.StatusForbidden))
}

// listReferrer pushes a referrer as oras does where there is no API.
func listReferrer(r *fake.Registry, subject Manifest, kind, content string) Manifest {
	m := referrerOf(subject, kind, NewBlob(kind, []byte(content)))
	r.Push("app:sha256-"+subject.Digest.Encoded(), ListOf(ocispec.MediaTypeImageIndex, m))
	return m
}

func TestPruneIsNotMisledByAProxys404(t *testing.T) {
	for name, pattern := range map[string]func(w *world) string{
		"a wanted index": func(w *world) string { return "^GET .*/" + w.mirror.Digest("app:2").String() },
		"a foreign tag":  func(*world) string { return "^HEAD .*/manifests/theirs" },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			dropped := w.dropOne()
			theirs := w.mirror.Push("app:theirs", List(dropped.Children[1]))
			w.mirror.SetHook(lostOnce(pattern(w)))
			w.prune().ok()
			equal(w, "tags", tagsOf(w.mirror, "app"), "2 theirs")
			w.survives(w.mirror, "app", theirs.Digest)
			w.verify().ok()
		})
	}
}

func TestPruneStopsWhereA404InTheRegistrysOwnFormIsContradicted(t *testing.T) {
	missing := fake.Status(http.StatusNotFound)
	for name, fault := range map[string]func(wanted Manifest) rig.Hook{
		"a wanted index, once": func(m Manifest) rig.Hook { return fake.On(m.Digest.String(), fake.First(1, missing)) },
		"a wanted index":       func(m Manifest) rig.Hook { return fake.On(m.Digest.String(), missing) },
		"a foreign tag, once":  func(Manifest) rig.Hook { return fake.On("/theirs", fake.First(1, missing)) },
		"all but the first":    func(Manifest) rig.Hook { return fake.On("/app/", fake.After(1, missing)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.mirror.Push("app:theirs", List(w.dropOne().Children[1]))
			w.mirror.SetHook(fault(w.mirror.Pull("app:2")))
			equal(w, "prune passed", w.noWrites(w.prune).passed(), false)
			w.has(w.read("images.lock"), "app:1")
		})
	}
}

func TestPruneForgetsNoNameWhileTheRouteIsLost(t *testing.T) {
	w := newWorld(t)
	w.dropOne()
	w.mirror.SetHook(fake.NoRoute)
	w.has(errorsOf(w.prune()), "not a registry's own", "proxy")
	w.has(w.read("images.lock"), "app:1")
}

func TestAnExportHasTheSBOMThatAProxyHidForAMoment(t *testing.T) {
	w := newWorld(t)
	attachTo(w.up, w.up.Push("app:1", TinyList("a", amd64)).Digest, ".sbom", 1)
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	w.mirror.SetHook(lostOnce(`^HEAD .*\.sbom`))
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")}).ok()
	equal(w, "the archive has the SBOM", strings.Contains(w.read("m.tar"), `.sbom"`), true)
}

func TestAnExportFailsForAReferrerThatItMayNotRead(t *testing.T) {
	w := newWorld(t)
	sbom := listReferrer(w.up, w.up.Push("app:1", TinyList("a", amd64)), "application/spdx+json", "the SBOM")
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	w.mirror.SetHook(refusingToRead(sbom))
	exported := call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")})
	equal(w, "the export passed", exported.passed(), false)
	w.has(fmt.Sprint(exported.err, errorsOf(exported)), "403", sbom.Digest.String())
}

func TestAReferrerThatMayNotBeReadStaysListed(t *testing.T) {
	w := newWorld(t)
	root := w.up.Push("app:1", TinyList("a", amd64))
	ours := listReferrer(w.up, root, "application/spdx+json", "the SBOM")
	w.config("images: ${UP}/app:1")
	w.mirror.Push("app:theirs", root)
	theirs := listReferrer(w.mirror, root, "application/vnd.cncf.notary.signature", "the site's approval")
	w.mirror.SetHook(refusingToRead(theirs))
	w.has(errorsOf(w.publish()), "403")

	w.mirror.SetHook(nil)
	w.publish().ok()
	reached := w.mirror.Contents("app").Reached()
	equal(w, "both are listed", reached[theirs.Digest] && reached[ours.Digest], true)
}

func TestVerifyDoesNotPassOverABundleThatItMayNotRead(t *testing.T) {
	w := newWorld(t)
	root := w.up.Push("app:1", TinyList("a", amd64))
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	w.mirror.SetHook(refusingToRead(listReferrer(w.mirror, root, "application/vnd.dev.sigstore.bundle.v0.3+json", "{ }")))
	equal(w, "verify passed", w.verify().passed(), false)
}

func TestADeletedReferrerIsLeftOutWhereAllThatIsMissingIsRefused(t *testing.T) {
	root := TinyList("a", amd64)
	for name, pin := range map[string]string{"by tag": "", "by digest": "@" + root.Digest.String()} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.giveUpstreamReferrers()
			w.up.Push("app:1", root)
			deleted := listReferrer(w.up, root, "application/spdx+json", "the SBOM")
			w.up.SetHook(fake.Chain(refusingToRead(deleted), fake.On("/manifests/", forbidMissing)))
			w.config("images: ${UP}/app:1" + pin)
			w.publish().ok()
			equal(w, "tags", tagsOf(w.mirror, "app"), "1")
		})
	}
}
