package pipeline_test

import (
	"net/http"
	"sync"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// These tests are about a run's report being true of what it does.

func TestAPublishThatReadTheLockBeforeARollbackLeavesTheName(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a, _ := w.release("a"), w.release("b")
	var rollback outcome
	meanwhile := sync.OnceFunc(func() { rollback = w.rollBack(pipeline.RollbackOptions{}) })
	options := w.options
	options.Events = func(pipeline.Event) { meanwhile() }
	report, err := pipeline.Publish(w.Context(), w.load(), options, pipeline.PublishOptions{})
	rollback.ok()
	equal(w, "the name", w.mirror.Digest("app:1"), a)
	outcome{report, err, w}.is(pipeline.Failed)
	w.has(w.noWrites(w.publish).ok().String(), "is rolled back")
	w.verify().ok()
}

func TestAReplicaWhoseTagIsRightGetsTheHistoryThatItMissed(t *testing.T) {
	w := newWorld(t)
	east, _ := w.withReplicas()
	w.release("a")
	east.SetHook(isDown)
	b := w.up.Push("app:1", TinyList("b", amd64, arm64)).Digest
	w.publish().is(pipeline.Failed)
	w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.publish().is(pipeline.Failed)
	east.SetHook(nil)
	equal(w, "verify passes", w.verify().passed(), false)
	w.publish().ok()
	equal(w, "the history", east.Digest(historyOf(b)), b)
	w.survivesSigned(east, "app", b)
	w.verify().ok()
}

func TestAPlanWithRecheckForeseesWhatARecheckWrites(t *testing.T) {
	for name, change := range map[string]func(w *world, earlier, now Manifest){
		"a lost history tag": func(w *world, earlier, _ Manifest) {
			w.mirror.Delete("app/manifests/history-1-" + earlier.Digest.Encoded()[:12])
		},
		"a new SBOM": func(w *world, _, now Manifest) {
			w.up.Push("app:sha256-"+now.Digest.Encoded()+".sbom", Artifact(ocispec.Manifest{},
				NewBlob(ocispec.MediaTypeImageConfig, []byte("{}")), NewBlob("text/spdx+json", []byte(`{"name":"app"}`))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.signed("images: ${UP}/app:1")
			a, b := w.release("a"), w.release("b")
			change(w, w.up.Pull("app:"+a.String()), w.up.Pull("app:"+b.String()))
			plan := func() outcome { return call(w, pipeline.Plan, pipeline.PublishOptions{Recheck: true}) }
			planned, done := w.noWrites(plan).ok(), w.recheck().ok()
			equal(w, "the plan's change", planned.Changed, true)
			equal(w, "the recheck's change", done.Changed, true)
			equal(w, "the steps", spell(stepsOf(done)), spell(stepsOf(planned)))
			equal(w, "the next plan's change", plan().ok().Changed, false)
		})
	}
}

func TestWithNoHistoryPruneDeletesOnlyWhatItListed(t *testing.T) {
	w := newWorld(t)
	w.signed("history: 0", "images: ${UP}/app:1")
	w.release("a")
	w.release("b")
	listed := call(w, pipeline.Prune, pipeline.PruneOptions{}).ok()
	w.mirror.Requests()
	done := w.prune().ok()
	wrote := len(w.mirror.Writes()) > 0
	equal(w, "the listing's change", listed.Changed, wrote)
	equal(w, "the prune's change", done.Changed, wrote)
	equal(w, "it has listed steps", len(stepsOf(listed)) > 0, wrote)
	equal(w, "the steps", spell(stepsOf(done)), spell(stepsOf(listed)))
}

func TestPruneDeletesOnEveryRegistryThatDeletes(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		dropped := w.dropOne(bothFormats)
		w.lacks(w.prune().ok().String(), "is left as it is")
		w.expectGone(dropped)
	})
}

func TestAPrunedNameLeavesTheSignaturesOfADigestThatStays(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		shared := w.dropOne("signing: {key: cosign.key}").Children[0].Digest
		w.prune().ok()
		var signed string
		for _, blob := range w.mirror.Pull(signatureOf("app", shared)).Blobs {
			signed += string(blob.Content)
		}
		w.has(signed, `/app:2"`)
		w.lacks(signed, `/app:1"`)
		w.verify().ok()
	})
}

func TestAHistoryThatNoMirrorHoldsIsToldAndStaysInTheLock(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a, _ := w.release("a"), w.release("b")
	w.mirror.Delete("app/manifests/" + a.String())
	w.up.SetHook(fake.On(a.String(), fake.Status(http.StatusNotFound)))
	w.has(w.recheck().ok().imageNotes(), a.Encoded()[:12])
	w.lacks(w.read("images.lock"), "expired")

	w.up.SetHook(nil)
	w.recheck().ok()
	equal(w, "the history, from upstream", w.mirror.Digest(historyOf(a)), a)
	w.verify().ok()
}

func TestAHistoryThatIsWholeIsNotSaidToBeLost(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	w.release("a")
	w.release("b")
	for _, command := range []func() outcome{w.plan, w.publish, w.recheck} {
		w.lacks(w.noWrites(command).ok().imageNotes(), "has lost")
	}
}
