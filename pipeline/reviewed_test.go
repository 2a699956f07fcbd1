package pipeline_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline"
)

func (o outcome) json() string { return string(Must(json.Marshal(o.Report))) }

func (w *world) publishPlan(plan string) outcome {
	w.Helper()
	return call(w, pipeline.Publish, pipeline.PublishOptions{Plan: plan})
}

func TestAPlanIsPublishedWhateverUpstreamHoldsByThen(t *testing.T) {
	w := newWorld(t)
	w.withReplicas()
	first := w.release("1")
	w.signed(twoReplicas, "images:", "- ${UP}/app:1", "- {source: '${UP}/tool', tags: {semver: '>=1', latest: 1}}",
		"- {source: '${UP}/parts:1', platform-tags: {amd64: '{tag}-amd64'}}")
	w.pushFaulty("reviewed")
	tool := w.up.Push("tool:1.0", TinyList("reviewed", amd64))
	part := w.up.Push("parts:1-amd64", TinyImage(amd64, "reviewed").Build())
	plan := w.plan().ok()

	later := w.up.Push("app:1", TinyList("later", amd64, arm64))
	for _, name := range []string{"tool:1.0", "tool:2.0"} {
		w.up.Push(name, later)
	}
	w.up.Push("parts:1-amd64", TinyImage(amd64, "later").Build())
	asPowerShellSavesIt := text.EncodeLike([]byte{0xff, 0xfe, '{', 0}, []byte(plan.json()))
	w.publishPlan(string(asPowerShellSavesIt)).ok()
	equal(w, "app", w.mirror.Digest("app:1"), plan.Images[0].Digest)
	equal(w, "the history", w.mirror.Digest(historyOf(first)), first)
	equal(w, "the selector's tags", w.mirror.Digest("tool:1.0")+w.mirror.Digest("tool:2.0"), tool.Digest)
	equal(w, "the part", w.mirror.Pull("parts:1").Children[0].Digest, part.Digest)
	w.verify().ok()
	w.noWrites(func() outcome { return w.publishPlan(plan.json()) }).ok()

	w.publish().ok()
	equal(w, "app after an ordinary run", w.mirror.Digest("app:1"), later.Digest)
}

func TestAnImageThatDiffersFromItsPlanIsRefused(t *testing.T) {
	const patched = "- {source: '${UP}/app:1', patch: {files: {/app: {file: app}}}"
	withApp := func(w *world, app string) { w.signed("images:", app, "- ${UP}/other:1") }
	for want, change := range map[string]func(w *world){
		"its settings have changed":  func(w *world) { withApp(w, patched+", platforms: [amd64]}") },
		"changed since the plan":     func(w *world) { withApp(w, patched+", history: 0}") },
		"its names are not the plan": func(w *world) { withApp(w, patched+", names: [app, alias]}") },
		"does not have it as":        func(w *world) { withApp(w, patched+", names: [renamed]}") },
		"and the plan says":          func(w *world) { w.write("app", string(TinyELF(arm64, "altered"))) },
		"when the plan was made it held nothing": func(w *world) {
			w.mirror.Push("app:1", TinyList("somebody else's", amd64))
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newWorld(t)
			foreign := TinyImage(arm64, "1")
			foreign.Layers = TinyImage(amd64, "1").Layers
			w.up.Push("app:1", List(TinyImage(amd64, "1").Build(), foreign.Build()))
			other := w.up.Push("other:1", TinyList("other", amd64))
			w.write("app", string(TinyELF(arm64, "reviewed")))
			withApp(w, patched+"}")
			plan := w.plan().ok().json()
			change(w)
			before := fmt.Sprint(w.mirror.Contents("app").Tags)
			w.has(w.publishPlan(plan).is(pipeline.Faulty, pipeline.Healthy).Images[0].Error, want, "plan again")
			equal(w, "the tags", fmt.Sprint(w.mirror.Contents("app").Tags), before)
			equal(w, "the other image", w.mirror.Digest("other:1"), other.Digest)
			w.lacks(w.read("images.lock"), `"app:1"`)
		})
	}
}

func TestAnOldPlanDoesNotTakeATagBack(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	w.release("1")
	w.up.Push("app:1", TinyList("2", amd64, arm64))
	old := w.plan().ok().json()
	w.release("3")
	w.has(w.noWrites(func() outcome { return w.publishPlan(old) }).is(pipeline.Faulty).String(), "when the plan was made")
}

func TestAReplicaThatDiffersFromThePlanIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	app := w.up.Push("app:1", TinyList("1", amd64))
	plan := w.plan().ok().json()
	theirs := east.Push("app:1", TinyList("theirs", amd64))
	w.has(w.publishPlan(plan).is(pipeline.Failed).String(), "the replica "+east.Host, "when the plan was made")
	equal(w, "east", east.Digest("app:1"), theirs.Digest)
	equal(w, "west", west.Digest("k8s/app:1"), app.Digest)
}

func TestOnlyWhatWasPlannedIsPublished(t *testing.T) {
	w := newWorld(t)
	app := w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: ['${UP}/app:1', '${UP}/other:1']")
	withAFailure := w.plan().is(pipeline.Healthy, pipeline.Failed).json()
	w.up.Push("other:1", TinyList("other", amd64))
	w.options.Only = []string{"app"}
	partial := w.plan().ok().json()
	w.options.Only = nil

	w.publishPlan(partial).is(pipeline.Healthy)
	w.has(w.publishPlan(withAFailure).is(pipeline.Healthy, pipeline.Faulty).String(), "it is failed in the plan")
	equal(w, "the mirror", w.mirror.Digest("app:1")+w.mirror.Digest("other:1"), app.Digest)
}

func TestAnythingButAPlanOfThisConfigWritesNothing(t *testing.T) {
	w := newWorld(t)
	app := w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: ${UP}/app:1")
	plan := w.plan().ok().json()
	for want, bad := range map[string]string{
		"not a whole JSON report":     plan[:len(plan)/2],
		"not a report of fixarch":     `{"lock-version": 1, "names": {}}`,
		`a report of "verify"`:        w.verify().json(),
		"needs a newer fixarch":       strings.Replace(plan, `"version":1`, `"version":2`, 1),
		"an invalid digest":           strings.ReplaceAll(plan, app.Digest.String(), app.Digest.String()[:60]),
		"earlier releases":            strings.Replace(plan, `"inputs"`, `"other"`, 1),
		"it is for the mirror":        strings.ReplaceAll(plan, w.mirror.Host, fake.NewRegistry(t).Host),
		"another config file: it has": strings.ReplaceAll(plan, "/app:1", "/app:2"),
	} {
		o := w.noWrites(func() outcome { return w.publishPlan(bad) })
		equal(w, want, errors.As(o.err, new(*pipeline.UsageError)), true)
		w.has(fmt.Sprint(o.err), want)
	}
}

func TestAPlanListsTheNamesThatWouldGo(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1.0", TinyList("1", amd64))
	w.up.Push("old:1", TinyList("old", amd64))
	const selector = "- {source: '${UP}/app', tags: {semver: '>=1', latest: 1}}"
	w.config("images:", selector, "- ${UP}/old:1")
	w.publish().ok()
	w.up.Push("app:2.0", TinyList("2", amd64))
	w.config("images:", selector)
	plan := w.plan().ok()
	equal(w, "stale", fmt.Sprint(plan.Stale), "[app:1.0 old:1]")
	w.has(plan.String(), "app:1.0, old:1")
}

func TestAPlanHoldsItsSigningAndItsRollbacks(t *testing.T) {
	w := newWorld(t)
	const images = "images: {source: '${UP}/app:1', names: [app, alias]}"
	w.signed(images)
	w.release("1")
	w.release("2")
	withoutRollback := w.read("images.lock")
	w.rollBack(pipeline.RollbackOptions{}).ok()
	plan := w.plan().ok().json()
	publish := func() outcome { return w.publishPlan(plan) }
	w.noWrites(publish).ok()

	for _, signing := range []string{"{key: other.key}", "{key: cosign.key, identities: [prod.example.com]}"} {
		w.config("signing: "+signing, images)
		w.has(w.noWrites(publish).is(pipeline.Faulty).String(), "its settings have changed")
	}
	w.signed(images)
	w.write("images.lock", withoutRollback)
	w.has(w.noWrites(publish).is(pipeline.Faulty).String(), "app:1 would hold")
	refreshed := call(w, pipeline.Publish, pipeline.PublishOptions{Plan: plan, Refresh: true})
	w.has(fmt.Sprint(refreshed.err), "made without --refresh")
}
