package pipeline_test

import (
	"net/http"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// release moves upstream's app:1, and publishes it.
func (w *world) release(name string) digest.Digest {
	w.Helper()
	pushed := w.up.Push("app:1", TinyList(name, amd64, arm64))
	w.publish().ok()
	return pushed.Digest
}

func historyOf(d digest.Digest) string { return "app:history-1-" + d.Encoded()[:12] }

func signatureOf(repository string, d digest.Digest) string {
	return repository + ":sha256-" + d.Encoded() + ".sig"
}

func (w *world) rollBack(how pipeline.RollbackOptions) outcome {
	how.Names = []string{"app:1"}
	return call(w, pipeline.Rollback, how)
}

func (w *world) stopUpstream() { w.up.SetHook(fake.Status(http.StatusBadRequest)) }

func TestAMovedTagKeepsItsEarlierDigestsUnderTags(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a, b, c, d := w.release("a"), w.release("b"), w.release("c"), w.release("d")
	for _, earlier := range []digest.Digest{a, b, c} {
		equal(w, "a history tag", w.mirror.Digest(historyOf(earlier)), earlier)
	}
	w.has(w.noWrites(w.publish).ok().String(), "digests past their history: 1")
	w.verify().ok()

	w.prune().ok()
	equal(w, "the oldest", w.mirror.Digest("app:"+a.String()), "")
	equal(w, "its signature", w.mirror.Digest(signatureOf("app", a)), "")
	w.lacks(w.read("images.lock"), a.String())
	w.has(w.read("images.lock"), b.String(), c.String(), d.String(), `"lock-version": 1`)
	w.lacks(w.noWrites(w.publish).ok().String(), "fixarch prune")
	w.verify().ok()
}

func TestTheOldDigestHasATagBeforeTheNameMoves(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	a := w.release("a")
	w.up.Push("app:1", TinyList("b", amd64, arm64))
	w.mirror.SetHook(fake.On(`^PUT .*/manifests/history-`, fake.Status(http.StatusBadRequest)))
	w.publish().is(pipeline.Failed)
	equal(w, "the name", w.mirror.Digest("app:1"), a)
}

func TestAHistoryOfNoneWritesNoTag(t *testing.T) {
	w := newWorld(t)
	w.config("history: 5", "images: {source: '${UP}/app:1', history: 0}")
	a, _ := w.release("a"), w.release("b")
	equal(w, "a history tag", w.mirror.Digest(historyOf(a)), "")
	w.has(w.rollBack(pipeline.RollbackOptions{}).String(), "no earlier digest")
}

func TestARollbackNeedsNoUpstreamAndStaysUntilTheSourceMoves(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a, b, c := w.release("a"), w.release("b"), w.release("c")
	w.stopUpstream()
	w.up.Requests()
	for _, step := range []struct {
		how  pipeline.RollbackOptions
		want digest.Digest
	}{
		{pipeline.RollbackOptions{}, b},
		{pipeline.RollbackOptions{}, a},
		{pipeline.RollbackOptions{Undo: true}, c},
		{pipeline.RollbackOptions{To: b.Encoded()[:12]}, b},
	} {
		w.rollBack(step.how).ok()
		equal(w, "the name", w.mirror.Digest("app:1"), step.want)
		w.verify().ok()
	}
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("all.tar")}).ok()
	w.lacks(w.read("all.tar"), "rolled-back-from", `"history"`)
	w.noWrites(func() outcome { return call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true}) }).ok()
	equal(w, "requests to upstream", len(w.up.Requests()), 0)
	w.has(w.read("images.lock"), `"lock-version": 2`)

	w.up.SetHook(nil)
	equal(w, "a plan's change", w.plan().ok().Changed, false)
	w.has(w.noWrites(w.publish).ok().String(), "is rolled back from "+c.String())
	w.noWrites(w.recheck).ok()
	w.mirror.Delete("app/manifests/1")
	w.publish().ok()
	equal(w, "the name, restored", w.mirror.Digest("app:1"), b)

	d := w.release("d")
	equal(w, "the name", w.mirror.Digest("app:1"), d)
	w.has(w.read("images.lock"), `"lock-version": 1`)
	w.rollBack(pipeline.RollbackOptions{}).ok()
	equal(w, "what pods ran last", w.mirror.Digest("app:1"), b)
}

func TestARollbackToAnEarlierSourceTagIsSignedAsThatTag(t *testing.T) {
	w := newWorld(t)
	var published []digest.Digest
	for _, tag := range []string{"7", "8"} {
		published = append(published, w.up.Push("lib:"+tag, TinyList(tag, amd64)).Digest)
		w.config("signing: {key: cosign.key, identities: source}",
			"images: {source: '${UP}/lib:"+tag+"', names: 'app:1'}")
		w.publish().ok()
	}
	w.rollBack(pipeline.RollbackOptions{}).ok()
	w.verify().ok()
	w.noWrites(w.publish).ok()
	for _, blob := range w.mirror.Pull(signatureOf("app", published[0])).Blobs {
		w.lacks(string(blob.Content), "lib:8")
	}
}

func TestARollbackSaysWhatIsWrong(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	a, b := w.release("a"), w.release("b")
	w.has(w.rollBack(pipeline.RollbackOptions{To: "nothing"}).String(), "newest first", a.String())
	w.has(w.rollBack(pipeline.RollbackOptions{Undo: true}).String(), "nothing to undo")
	w.has(call(w, pipeline.Rollback, pipeline.RollbackOptions{Names: []string{"app"}}).String(), "repository:tag")
	w.mirror.Delete("app/manifests/" + w.mirror.Pull("app:" + a.String()).Children[1].Digest.String())
	w.has(w.rollBack(pipeline.RollbackOptions{}).is(pipeline.Faulty).String(), "no mirror holds it whole")
	equal(w, "the name", w.mirror.Digest("app:1"), b)

	w.verify().finding(finding.MissingContent)
	w.has(w.recheck().ok().String(), "The history of app:1 has lost")
	w.verify().ok()
}

func TestAnOldLockIsPublishedFromTheMirrorWhenUpstreamHasDeletedIt(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	// A repaired image's source is not on the mirror, so the repair cannot be made again.
	wrong := TinyImage(arm64, "a")
	wrong.Config = amd64
	source := w.up.Push("app:1", List(wrong.Build()))
	a := w.publish().ok().Images[0].Digest
	old := w.read("images.lock")
	w.release("b")
	w.up.Delete("app/manifests/" + source.Digest.String())
	w.write("images.lock", old)
	equal(w, "a plan's change", call(w, pipeline.Plan, pipeline.PublishOptions{Locked: true}).ok().Changed, true)
	w.has(call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true}).ok().String(), "the mirror's own copy")
	equal(w, "the name", w.mirror.Digest("app:1"), a)
	w.verify().ok()
}

func TestVerifyAndExportAcceptANameThatOverwriteHolds(t *testing.T) {
	w := newWorld(t)
	for _, tag := range []string{"7", "8"} {
		w.up.Push("lib:"+tag, TinyList(tag, amd64))
		w.signed("images: {source: '${UP}/lib:" + tag + "', names: 'app:1', overwrite: false}")
		w.publish().ok()
	}
	equal(w, "the name", w.mirror.Digest("app:1"), w.up.Digest("lib:7"))
	w.verify().ok()
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("all.tar")}).ok()
}

func TestASecondKeySignsTheHistoryToo(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	w.release("a")
	w.release("b")
	w.config("signing: {key: cosign.key, second-key: new.key}", "images: ${UP}/app:1")
	w.verify().finding(finding.MissingSignature)
	equal(w, "to be only signed", w.plan().ok().Images[0].OnlySigned, true)
	equal(w, "only signed", w.publish().ok().Images[0].OnlySigned, true)
	w.noWrites(w.publish).ok()
	for _, key := range []string{"cosign.key", "new.key"} {
		w.config("signing: {key: "+key+"}", "images: ${UP}/app:1")
		w.verify().ok()
	}
	w.config("signing: {key: third.key}", "images: ${UP}/app:1")
	w.has(w.verify().String(), "history-1-")
}

func TestATagThatSomebodyMovedIsPutBackWithAWarning(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	w.release("a")
	w.up.Push("app:1", TinyList("b", amd64, arm64))
	w.lacks(w.publish().ok().String(), string(finding.MovedTag))
	stranger := w.mirror.Push("app:1", TinyList("stranger", amd64))
	warning := w.publish().ok().finding(finding.MovedTag)
	equal(w, "the severity", warning.Severity, finding.Warning)
	w.has(warning.Message, stranger.Digest.String())
	w.lacks(w.publish().ok().String(), string(finding.MovedTag))
}

func TestImportingAnOlderArchiveWarnsAndKeepsAHistory(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	var published []digest.Digest
	for _, name := range []string{"a", "b"} {
		published = append(published, w.release(name))
		call(w, pipeline.Export, pipeline.ExportOptions{To: w.path(name + ".tar")}).ok()
	}
	inside := fake.NewRegistry(t)
	w.variables["MIRROR"], w.options.Lock = inside.Host, w.path("inside.lock")
	load := func(name string) outcome {
		return call(w, pipeline.Import, pipeline.ImportOptions{From: w.path(name + ".tar")}).ok()
	}
	load("a")
	w.lacks(load("b").String(), string(finding.MovedTag))
	equal(w, "the history", inside.Digest(historyOf(published[0])), published[0])
	w.rollBack(pipeline.RollbackOptions{}).ok()
	load("a")
	equal(w, "its state", load("b").Images[0].Names[0].State, pipeline.Held)
	equal(w, "a name that is rolled back", inside.Digest("app:1"), published[0])
	w.rollBack(pipeline.RollbackOptions{Undo: true}).ok()
	w.has(load("a").finding(finding.MovedTag).Message, "back")
	w.verify().ok()
}

func TestAPublishThatIsUnderWayDoesNotUndoARollback(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	a, _ := w.release("a"), w.release("b")
	options := w.options
	options.Events = func(e pipeline.Event) {
		if e.Kind == pipeline.Finished {
			w.rollBack(pipeline.RollbackOptions{})
		}
	}
	Must(pipeline.Publish(w.Context(), w.load(), options, pipeline.PublishOptions{}))
	w.noWrites(w.publish).ok()
	equal(w, "the name", w.mirror.Digest("app:1"), a)
}

func TestARefusedHistoryTagIsNotALostDigest(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	a := w.release("a")
	w.up.Push("app:1", TinyList("b", amd64, arm64))
	w.mirror.SetHook(fake.On(`^PUT .*/manifests/history-`, fake.Status(http.StatusNotFound)))
	w.publish().is(pipeline.Failed)
	equal(w, "the name", w.mirror.Digest("app:1"), a)
}

func TestARollbackThatWasMadeByHandStillKeepsTheNewerDigest(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	a, b := w.release("a"), w.release("b")
	w.mirror.Push("app:1", w.mirror.Pull("app:"+a.String()))
	w.rollBack(pipeline.RollbackOptions{}).ok()
	equal(w, "the newer digest's tag", w.mirror.Digest(historyOf(b)), b)
}

func TestVerifyDoesNotHoldARolledBackNameToLaterSettings(t *testing.T) {
	w := newWorld(t)
	w.config("images: {source: '${UP}/app:1', platforms: amd64}")
	w.release("a")
	w.config("images: {source: '${UP}/app:1', platforms: [amd64, arm64], env: {A: b}}")
	w.publish().ok()
	w.rollBack(pipeline.RollbackOptions{}).ok()
	w.verify().ok()
}

func TestAPlatformThatAMoveKeepsGetsUpstreamsNewAttachments(t *testing.T) {
	for _, signing := range []string{"", "signing: {key: cosign.key}"} {
		t.Run(signing, func(t *testing.T) {
			w := newWorld(t)
			shared := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
			w.config(signing, "images: ${UP}/app:1")
			w.publish().ok()
			w.up.Push("app:1", List(shared, TinyImage(arm64, "b").Build()))
			attachTo(w.up, shared.Digest, ".att", 1)
			w.publish().ok()
			attestations := attestationsOf(shared.Digest)
			equal(w, "the attestations", w.mirror.Digest(attestations), w.up.Digest(attestations))
			w.noWrites(w.recheck).ok()
		})
	}
}

func TestAPlatformThatAMoveKeepsIsSignedForTheNewSource(t *testing.T) {
	w := newWorld(t)
	const signing = "signing: {key: cosign.key, identities: [source]}"
	shared := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
	w.config(signing, "images: {source: '${UP}/app:1', names: ['app:stable']}")
	w.publish().ok()
	w.up.Push("app:2", List(shared, TinyImage(arm64, "b").Build()))
	w.config(signing, "images: {source: '${UP}/app:2', names: ['app:stable']}")
	w.publish().ok()
	w.verify().ok()
	w.noWrites(w.recheck).ok()
}
