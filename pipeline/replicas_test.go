package pipeline_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
)

const twoReplicas = "replicas: ['${EAST}', '${WEST}/k8s']"

func (w *world) withReplicas() (east, west *fake.Registry) {
	east, west = fake.NewRegistry(w.T), fake.NewRegistry(w.T)
	w.variables["EAST"], w.variables["WEST"] = east.Host, west.Host
	w.signed(twoReplicas, "images: ${UP}/app:1")
	return east, west
}

func blobDownloads(r *fake.Registry) []string {
	return slices.DeleteFunc(r.Requests(), func(request string) bool {
		return !strings.HasPrefix(request, "GET") || !strings.Contains(request, "/blobs/")
	})
}

func TestReplicasAreFilledFromOneDownloadAndSignedForTheirOwnNames(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	source := w.up.Push("app:1", TinyList("a", amd64, arm64))
	planned := w.plan().ok().Images[0]
	w.up.Requests()
	image := w.publish().ok().Images[0]
	equal(w, "downloads of two layers and two configs", len(blobDownloads(w.up)), 4)
	equal(w, "the names", len(image.Names), 3)
	equal(w, "as planned", slices.Equal(planned.Names, image.Names), true)
	for _, request := range blobDownloads(w.mirror) {
		w.lacks(request, source.Children[0].Blobs[1].Digest.String())
	}
	equal(w, "the east", east.Digest("app:1"), source.Digest)
	var signed string
	for _, blob := range west.Pull(signatureOf("k8s/app", source.Digest)).Blobs {
		signed += string(blob.Content)
	}
	w.has(signed, west.Host+"/k8s/app:1")
	w.verify().ok()

	east.Requests()
	equal(w, "a second run's change", w.publish().ok().Changed, false)
	equal(w, "requests for a ping, the tag and its signature", len(east.Requests()), 3)
}

func TestAReplicaThatIsDownStopsNoOtherAndIsFilledFromTheFirstMirror(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	a := w.release("a")
	east.SetHook(fake.Status(http.StatusBadRequest))
	b := w.up.Push("app:1", TinyList("b", amd64, arm64)).Digest
	w.has(w.publish().is(pipeline.Failed).Images[0].Error, "the replica "+east.Host)
	equal(w, "the first mirror", w.mirror.Digest("app:1"), b)
	equal(w, "the west", west.Digest("k8s/app:1"), b)

	east.SetHook(nil)
	w.has(w.verify().finding(finding.MovedTag).Message, east.Host)
	equal(w, "a plan's change", w.plan().ok().Changed, true)
	w.up.Requests()
	w.lacks(w.publish().ok().String(), string(finding.MovedTag))
	equal(w, "downloads from upstream", len(blobDownloads(w.up)), 0)
	equal(w, "the east", east.Pull("app:1").Digest, b)
	equal(w, "its history", east.Digest(historyOf(a)), a)
	w.verify().ok()
}

func TestRollbackAndPruneCoverTheReplicas(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	a, _ := w.release("a"), w.release("b")
	w.mirror.Delete("app/manifests/" + a.String())
	w.rollBack(pipeline.RollbackOptions{}).ok()
	equal(w, "the first mirror, from a replica's copy", w.mirror.Pull("app:1").Digest, a)
	equal(w, "the west", west.Digest("k8s/app:1"), a)
	w.verify().ok()

	w.up.Push("other:1", TinyList("other", amd64))
	w.signed(twoReplicas, "images: ${UP}/other:1")
	east.SetHook(fake.Status(http.StatusBadRequest))
	w.prune().is(pipeline.Failed)
	equal(w, "the west's tags", tagsOf(west, "k8s/app"), "")
	east.SetHook(nil)
	w.prune().ok()
	equal(w, "the east's tags", tagsOf(east, "app"), "")
	w.lacks(w.read("images.lock"), "app:1")
}

func TestAReplicaThatIsDownMayHoldWhatTheFirstMirrorHasLost(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	a, _ := w.release("a"), w.release("b")
	w.mirror.Delete("app/manifests/" + a.String())
	west.Delete("k8s/app/manifests/" + a.String())
	east.SetHook(fake.Status(http.StatusBadRequest))
	w.recheck().is(pipeline.Failed)
	east.SetHook(nil)
	w.recheck().ok()
	equal(w, "the history", w.mirror.Digest(historyOf(a)), a)
}

func TestReplicasGetTheDigestAtWhichOverwriteHoldsATag(t *testing.T) {
	w := newWorld(t)
	const fixed = "images: {source: '${UP}/app:1', overwrite: false}"
	w.signed(fixed)
	a := w.release("a")
	w.options.Lock = ""
	east, _ := w.withReplicas()
	w.signed(twoReplicas, fixed)
	w.release("b")
	equal(w, "the east", east.Digest("app:1"), a)
	equal(w, "a plan's change", w.plan().ok().Changed, false)
	w.verify().ok()

	w.mirror.Push("app:1", TinyList("stranger", amd64))
	w.has(w.publish().is(pipeline.Faulty).String(), "not signed as ours")
}

func TestASourceOnAReplicaIsRefused(t *testing.T) {
	text := "mirror: a.example\nreplicas: b.example\nimages: b.example/app:1"
	_, err := config.Read(strings.NewReader(text), "images.yaml", nil)
	if err == nil || !strings.Contains(err.Error(), "would overwrite its source") {
		t.Errorf("got %v", err)
	}
}

func TestTwoImagesThatAReplicaUnderTheMirrorsPrefixGivesOneTagAreRefused(t *testing.T) {
	text := "mirror: a.example\nreplicas: a.example/eu\nimages: [up.example/app:1, up.example/eu/app:1]"
	_, err := config.Read(strings.NewReader(text), "images.yaml", nil)
	if err == nil || !strings.Contains(err.Error(), "a prefix of its own") {
		t.Errorf("got %v", err)
	}
}
