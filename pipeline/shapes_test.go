package pipeline_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// shapes give the releases of an image, which all share a part.
var shapes = map[string]func(release string) Manifest{
	"one image": func(r string) Manifest { return TinyImage(amd64, r).Build() },
	"a child twice": func(r string) Manifest {
		child := TinyImage(amd64, r).Build()
		return List(child, child, TinyImage(arm64, "shared").Build())
	},
	"nested": func(r string) Manifest { return List(TinyList("shared", arm64), TinyList(r, amd64)) },
	"around the last": func(r string) Manifest {
		m := TinyList("shared", amd64)
		for range r[0] - 'a' {
			m = List(m)
		}
		return m
	},
	"attested": func(r string) Manifest {
		own, shared := TinyImage(amd64, r).Build(), TinyImage(arm64, "shared").Build()
		return List(own, shared, own.Attestation(), shared.Attestation())
	},
	"relabelled": func(r string) Manifest {
		return List(TinyImage(amd64, r).Build().As(arm64), TinyImage(arm64, r).Build().As(amd64))
	},
}

func TestEveryShapeOfImageGoesThroughALife(t *testing.T) {
	for name, shape := range shapes {
		for _, history := range []int{0, 1} {
			for _, mirror := range []string{"registry", "folder"} {
				t.Run(fmt.Sprint(name, ", history ", history, ", ", mirror), func(t *testing.T) {
					w := newWorld(t)
					east := fake.NewRegistryWithReferrers(t)
					w.variables["EAST"] = east.Host
					if mirror == "folder" {
						w.variables["MIRROR"] = "oci:mirror"
					}
					configure := func(more ...string) {
						w.config(append([]string{bothFormats, fmt.Sprint("history: ", history)}, more...)...)
					}
					const images = "images: ['${UP}/team/app:1', '${UP}/team/app:2']"
					settled := func() {
						t.Helper()
						w.verify().ok()
						if o := call(w, pipeline.Plan, pipeline.PublishOptions{Recheck: true}).ok(); o.Changed {
							t.Fatalf("a recheck would write: %s", o)
						}
					}
					w.up.Push("team/app:2", shape("a"))
					configure(images)
					for _, release := range []string{"a", "b", "c"} {
						if release == "c" {
							configure(oneReplica, images)
						}
						w.up.Push("team/app:1", shape(release))
						w.plan().ok()
						w.publish().ok()
						settled()
					}
					w.prune().ok()
					settled()
					if history > 0 {
						call(w, pipeline.Rollback, pipeline.RollbackOptions{Names: []string{"team/app:1"}}).ok()
						settled()
					}
					call(w, pipeline.Publish, pipeline.PublishOptions{Locked: true, Recheck: true}).ok()
					for _, next := range [][]string{{"images: ${UP}/team/app:1"}, {"flatten: true", images}} {
						configure(append(next, oneReplica)...)
						w.prune().ok()
						w.publish().ok()
						w.prune().ok()
						settled()
					}
					w.lacks(w.read("images.lock"), `"team/app:1": {`, `"team/app:2": {`)
				})
			}
		}
	}
}

func TestANewReplicaOfARebuiltImageNeedsNoBuild(t *testing.T) {
	w := newWorld(t)
	w.write("app/Dockerfile", "FROM scratch")
	const images = "images: {source: '${UP}/app:1', recipe: {context: app}, platforms: [amd64, arm64]}"
	w.signed(images)
	for _, release := range []string{"a", "b"} {
		w.up.Push("app:1", TinyList(release, amd64))
		w.plan().ok()
		w.publish().ok()
	}
	w.builder.Builds()
	east := w.withReplica()
	w.signed(oneReplica, images)
	w.plan().ok()
	w.publish().ok()
	equal(w, "builds", len(w.builder.Builds()), 0)
	equal(w, "the tags", tagsOf(east, "app"), tagsOf(w.mirror, "app"))
	equal(w, "a recheck's change", w.recheck().ok().Changed, false)
	w.verify().ok()
}

func TestARecheckFillsAReplicaWithALayerThatUpstreamHasLost(t *testing.T) {
	for _, locked := range []bool{false, true} {
		t.Run(fmt.Sprint("locked ", locked), func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			w.signed(oneReplica, "images: ${UP}/app:1")
			layer := w.up.Push("app:1", TinyList("a", amd64)).Children[0].Blobs[1].Digest.String()
			w.publish().ok()
			east.Delete("app/blobs/" + layer)
			w.up.SetHook(fake.On(layer, fake.Status(http.StatusNotFound)))
			call(w, pipeline.Publish, pipeline.PublishOptions{Recheck: true, Locked: locked}).ok()
			w.verify().ok()
		})
	}
}

func TestALockedRunTakesAReplicasCopyWhenUpstreamHasLostALayer(t *testing.T) {
	w := newWorld(t)
	w.withReplica()
	w.signed(oneReplica, "images: ${UP}/app:1")
	layer := w.up.Push("app:1", TinyList("a", amd64)).Children[0].Blobs[1].Digest.String()
	w.publish().ok()
	w.mirror.Delete("app/blobs/" + layer)
	w.up.SetHook(fake.On(layer, fake.Status(http.StatusNotFound)))
	call(w, pipeline.Publish, pipeline.PublishOptions{Recheck: true, Locked: true}).ok()
	w.verify().ok()
}

func TestAnEarlierDigestThatCannotBeDownloadedHoldsNoNameBack(t *testing.T) {
	publishFirst := func(w *world) (layer string) {
		w.signed("images: ${UP}/app:1")
		layer = w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[1].Blobs[1].Digest.String()
		w.publish().ok()
		return layer
	}
	t.Run("from upstream", func(t *testing.T) {
		w := newWorld(t)
		layer := publishFirst(w)
		w.mirror.Delete("app/blobs/" + layer)
		w.up.SetHook(fake.On("^GET .*"+layer, fake.Status(http.StatusNotFound)))
		b := w.release("b")
		equal(w, "the name", w.mirror.Digest("app:1"), b)
	})
	t.Run("from another mirror", func(t *testing.T) {
		w := newWorld(t)
		layer := publishFirst(w)
		b := w.release("b")
		east := w.withReplica()
		w.signed(oneReplica, "images: ${UP}/app:1")
		w.mirror.SetHook(fake.On("^GET .*"+layer, fake.Status(http.StatusNotFound)))
		w.publish()
		equal(w, "the replica", east.Digest("app:1"), b)
	})
}

func TestARollbackKeepsAnOwnersPushThatHasLostALayer(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${MIRROR}/app:1")
	for _, release := range []string{"a", "b"} {
		w.mirror.Push("app:1", TinyList(release, amd64, arm64))
		w.publish().ok()
	}
	pushed := w.mirror.Push("app:1", TinyList("c", amd64, arm64))
	w.mirror.Delete("app/blobs/" + pushed.Children[1].Blobs[1].Digest.String())
	w.rollBack(pipeline.RollbackOptions{}).ok()
	equal(w, "the push", w.mirror.Digest("app:1-original-"+pushed.Digest.Encoded()[:12]), pushed.Digest)
}

func TestANewNameMovesOffADigestThatAnotherNamesHistoryKeeps(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	w.signed(oneReplica, "images: ${UP}/app:1")
	a, b := w.release("a"), w.release("b")
	for _, mirror := range []*fake.Registry{w.mirror, east} {
		mirror.Push("app:stable", TinyList("a", amd64, arm64))
	}
	w.signed(oneReplica, "images: {source: '${UP}/app:1', names: ['app:1', 'app:stable']}")
	w.publish().ok()
	equal(w, "the new name", east.Digest("app:stable"), b)
	equal(w, "the history", east.Digest(historyOf(a)), a)
}
