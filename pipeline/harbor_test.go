package pipeline_test

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

const withheldNote = "keeps these attachments from being read"

func (o outcome) runNotes() string { return strings.Join(o.Notes, "\n") }

func referrerOf(subject Manifest, artifactType string, layer Blob) Manifest {
	about := ocispec.Descriptor{MediaType: subject.MediaType, Digest: subject.Digest, Size: subject.Size}
	return Artifact(ocispec.Manifest{ArtifactType: artifactType, Subject: &about},
		NewBlob(ocispec.MediaTypeEmptyJSON, []byte("{}")), layer)
}

// onStrictHarbor has a source that needs a repair, and whose healthy platform has every kind of attachment.
func (w *world) onStrictHarbor() (healthy, sbom Manifest) {
	w.up, w.mirror = fake.NewRegistryWithReferrers(w.T), fake.NewRegistryWithReferrers(w.T)
	w.variables["UP"], w.variables["MIRROR"] = w.up.Host, w.mirror.Host
	w.mirror.SetHook(fake.Chain(w.mirror.BlockingUnsigned(), w.mirror.AsHarbor()))
	healthy = w.pushFaulty("1").Children[0]
	attachTo(w.up, healthy.Digest, ".att", 1)
	attachTo(w.up, healthy.Digest, ".sbom", 1)
	sbom = referrerOf(healthy, "application/spdx+json", NewBlob("application/spdx+json", []byte("{ }")))
	w.up.Push("app:"+sbom.Digest.String(), sbom)
	w.signed("images: ${UP}/app:1")
	return healthy, sbom
}

func TestEveryCommandWorksOnAHarborThatBlocksUnsignedImages(t *testing.T) {
	w := newWorld(t)
	healthy, sbom := w.onStrictHarbor()
	w.has(w.publish().is(pipeline.Mended).runNotes(), withheldNote)
	repaired := w.mirror.Digest("app:1")
	equal(w, "layers that attest the repair", layersOf(w.mirror, attestationsOf(repaired)), 1)
	equal(w, "upstream's", w.mirror.Digest(attestationsOf(healthy.Digest)), w.up.Digest(attestationsOf(healthy.Digest)))
	equal(w, "the referrer", w.mirror.Digest("app:"+sbom.Digest.String()), sbom.Digest)
	w.verify().ok()
	w.noWrites(w.publish).ok()
	w.noWrites(w.recheck).ok()

	lock := w.read("images.lock")
	Check(os.Remove(w.path("images.lock")))
	equal(w, "a plan with no lock changes something", w.plan().ok().Changed, false)
	w.has(w.verify().ok().runNotes(), withheldNote)
	w.noWrites(w.publish).ok()
	w.write("images.lock", lock)

	exported := call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")}).ok()
	w.has(exported.runNotes(), withheldNote, "and 1 more")

	w.pushFaulty("2")
	w.publish().ok()
	w.rollBack(pipeline.RollbackOptions{}).ok()
	equal(w, "after a rollback", w.mirror.Digest("app:1"), repaired)

	w.up.Push("app:2", TinyList("other", amd64))
	w.signed("images: ${UP}/app:2")
	w.publish().ok()
	w.has(w.prune().ok().runNotes(), withheldNote)
	equal(w, "the pruned index", w.mirror.Digest("app:"+repaired.String()), "")
	w.lacks(w.read("images.lock"), "app:1")
	w.verify().ok()
}

func TestAWithheldAttestationIsNeverOverwritten(t *testing.T) {
	w := newWorld(t)
	w.onStrictHarbor()
	repaired := w.plan().ok().Images[0].Digest
	attachTo(w.mirror, repaired, ".att", 3)
	theirs := w.mirror.Digest(attestationsOf(repaired))
	w.has(w.publish().ok().runNotes(), withheldNote)
	w.config("signing: {key: cosign.key, second-key: next.key}", "images: ${UP}/app:1")
	w.publish().ok()
	equal(w, "somebody's attestations", w.mirror.Digest(attestationsOf(repaired)), theirs)
	w.verify().ok()
}

func TestAnImportIntoAHarborThatBlocksUnsignedImages(t *testing.T) {
	w := newWorld(t)
	w.pushFaulty("1")
	w.signed("images: ${UP}/app:1")
	repaired := w.publish().ok().Images[0].Digest
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")}).ok()
	attestations := w.mirror.Digest(attestationsOf(repaired))
	w.mirror = fake.NewRegistry(t)
	w.variables["MIRROR"] = w.mirror.Host
	w.mirror.SetHook(w.mirror.BlockingUnsigned())
	load := func() outcome { return call(w, pipeline.Import, pipeline.ImportOptions{From: w.path("m.tar")}) }
	load().ok()
	equal(w, "the attestations", w.mirror.Digest(attestationsOf(repaired)), attestations)
	w.noWrites(load).ok()
}

func TestASourcesWithheldAttestationIsLeftOutAndNamed(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyImage(amd64, "1").Build())
	attachTo(w.up, source.Digest, ".sig", 1)
	attachTo(w.up, source.Digest, ".att", 1)
	w.up.SetHook(w.up.BlockingUnsigned())
	w.config("images: ${UP}/app:1")
	w.has(w.publish().is(pipeline.Healthy).runNotes(), w.up.Host+"/"+attestationsOf(source.Digest))
	equal(w, "the tags", "app:"+tagsOf(w.mirror, "app"), "app:1 "+signatureOf("app", source.Digest)[len("app:"):])
}

// Harbor lists a digest's .sig among its referrers, though that has no subject.
func TestHarborAsASourceLeavesNoTagForReferrers(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyImage(amd64, "1").Build())
	signature, signed := w.pushAttachment(source.Digest, ".sig")
	w.up.SetHook(fake.On("/referrers/", func(response http.ResponseWriter, r *http.Request, _ http.Handler) {
		var index ocispec.Index
		index.SchemaVersion = 2
		if strings.HasSuffix(r.URL.Path, source.Digest.String()) {
			index.Manifests = []ocispec.Descriptor{signed.Descriptor}
		}

		Check(json.NewEncoder(response).Encode(index))
	}))
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	needless := "app:sha256-" + source.Digest.Encoded()
	equal(w, "the signature", w.mirror.Digest(signature), signed.Digest)
	equal(w, "the list of referrers", w.mirror.Digest(needless), "")

	// The tag that an earlier release has left goes with its image.
	w.mirror.Push(needless, List(signed))
	w.up.Push("app:2", TinyImage(amd64, "2").Build())
	w.config("images: ${UP}/app:2")
	w.publish().ok()
	w.prune().ok()
	equal(w, "the tags", tagsOf(w.mirror, "app"), "2")
}
