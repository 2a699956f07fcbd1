package pipeline_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

const noAttestations = "attestations: false"

// pushAttested gives upstream's app:1 two platforms, and an attestation in each of BuildKit's forms.
func (w *world) pushAttested() Manifest {
	w.giveUpstreamReferrers()
	first, second := TinyImage(amd64, "1").Build(), TinyImage(arm64, "1").Build()
	referrer := referrerOf(second, "application/vnd.docker.attestation.manifest.v1+json",
		NewBlob("application/vnd.in-toto+json", []byte("{ }"))).As("unknown/unknown")
	referrer.Annotations = second.Attestation().Annotations
	return w.up.Push("app:1", List(first, second, first.Attestation(), referrer))
}

func TestARegistryThatRefusesAttestationsGetsThePlatformsAlone(t *testing.T) {
	w := newWorld(t)
	source := w.pushAttested()
	w.mirror.SetHook(fake.RefusingAttestations())
	w.signed("images: ${UP}/app:1")
	refusal := w.publish().is(pipeline.Failed).Images[0].Error
	w.has(refusal, "unknown manifest class", "set `attestations: false`")
	w.lacks(refusal, "docker login")

	w.signed(noAttestations, "images: ${UP}/app:1")
	planned := w.noWrites(w.plan).ok().Images[0].Digest
	w.has(w.publish().is(pipeline.Mended).imageNotes(), "left out by `attestations: false`: 2")
	published := w.mirror.Pull("app:1")
	equal(w, "as planned", published.Digest, planned)
	equal(w, "entries", len(published.Children), 2)
	for i, platform := range published.Children {
		equal(w, "a platform", platform.Digest, source.Children[i].Digest)
	}
	w.verify().ok()
	w.noWrites(w.publish).ok()
	w.noWrites(w.recheck).ok()
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")}).ok()
	Check(os.Remove(w.path("images.lock")))
	w.verify().ok()
	w.noWrites(w.publish).ok()
}

func TestChangingAttestationsPublishesAgain(t *testing.T) {
	w := newWorld(t)
	source := w.pushAttested()
	locked := w.publishWith(pipeline.PublishOptions{Locked: true})
	w.config("images: ${UP}/app:1")
	w.publish().is(pipeline.Healthy)
	lock := w.read("images.lock")
	w.config(noAttestations, "images: {source: '${UP}/app:1', attestations: true}")
	w.noWrites(w.publish).is(pipeline.Healthy)
	equal(w, "the lock", w.read("images.lock"), lock)

	w.config("images: {source: '${UP}/app:1', attestations: false, originals: true}")
	w.has(fmt.Sprint(locked().err), "the settings of app:1 have changed")
	w.publish().is(pipeline.Mended)
	equal(w, "entries", len(w.mirror.Pull("app:1").Children), 2)
	equal(w, "the original", w.mirror.Pull("app:1-original").Digest, source.Digest)
	equal(w, "the history", w.mirror.Digest(historyOf(source.Digest)), source.Digest)
	w.verify().ok()

	w.config("images: ${UP}/app:1")
	w.publish().is(pipeline.Healthy)
	equal(w, "the digest", w.mirror.Digest("app:1"), source.Digest)
}

func TestAttestationsFalseChangesNeitherACopyNorAnImageThatHasNone(t *testing.T) {
	w := newWorld(t)
	source := w.pushAttested()
	plain := w.up.Push("plain:1", TinyList("1", amd64, arm64))
	w.config(noAttestations, "images:", "- {source: '${UP}/app:1', strategy: copy}",
		"- ${UP}/app@"+source.Digest.String(), "- ${UP}/plain:1")
	w.publish().is(pipeline.Healthy, pipeline.Healthy, pipeline.Healthy)
	equal(w, "the copy", w.mirror.Pull("app:1").Digest, source.Digest)
	equal(w, "the other", w.mirror.Digest("plain:1"), plain.Digest)
}

func TestAttestationsThatAreLeftOutAreNotRead(t *testing.T) {
	w := newWorld(t)
	attestation := w.pushAttested().Children[2]
	w.up.Delete("app/blobs/" + attestation.Blobs[1].Digest.String())
	w.config(noAttestations, "images: ${UP}/app:1")
	w.publish().is(pipeline.Mended)
	equal(w, "uploads of its config", requestsWith(w.mirror.Writes(), "PUT", attestation.Blobs[0].Digest.Encoded()), 0)
}

func TestAHistoryThatAReplicaRefusesDoesNotHoldItsNameBack(t *testing.T) {
	w := newWorld(t)
	source := w.pushAttested()
	east := w.withReplica()
	east.SetHook(fake.RefusingAttestations())
	w.signed(oneReplica, "images: ${UP}/app:1")
	w.has(w.publish().is(pipeline.Failed).Images[0].Error, "the replica", noAttestations)

	w.signed(oneReplica, noAttestations, "images: ${UP}/app:1")
	w.has(w.publish().ok().imageNotes(), "On "+east.Host+", the history of app:1 lacks "+source.Digest.String())
	equal(w, "the replica", east.Digest("app:1"), w.mirror.Digest("app:1"))
	equal(w, "the first mirror's history", w.mirror.Digest(historyOf(source.Digest)), source.Digest)
	w.verify().ok()
	east.Requests()
	w.noWrites(w.publish).ok()
	equal(w, "writes to the replica", len(east.Writes()), 0)
	w.recheck().ok()
	w.prune().ok()
}
