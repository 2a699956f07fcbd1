package pipeline_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// afterADelete applies a hook once something has been deleted.
func afterADelete(hook rig.Hook) rig.Hook {
	var deleted atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodDelete {
			deleted.Store(true)
		}
		if !deleted.Load() {
			registry.ServeHTTP(w, r)
			return
		}
		hook(w, r, registry)
	}
}

// dropPlatformsTagOnQuay leaves a prune to do that takes a wanted platform's signature along, and then meets a fault.
func (w *world) dropPlatformsTagOnQuay(refused string) {
	w.up.Push("app:amd", w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0])
	w.signed("images: ['${UP}/app:1', '${UP}/app:amd']")
	w.publish().ok()
	w.signed("images: ${UP}/app:1")
	w.mirror.SetHook(fake.Chain(afterADelete(fake.On(refused, fake.Status(http.StatusBadRequest))), w.mirror.AsQuay()))
}

func TestOnQuayAFailedLookDoesNotCostAWantedSignature(t *testing.T) {
	w := newWorld(t)
	w.dropPlatformsTagOnQuay(`^(HEAD|GET) .*\.sig`)
	w.prune().ok()
	w.mirror.SetHook(nil)
	w.verify().ok()
}

func TestOnQuayASignatureThatCannotBePutBackIsToldOf(t *testing.T) {
	w := newWorld(t)
	w.dropPlatformsTagOnQuay(`^PUT .*\.sig`)
	w.has(errorsOf(w.prune()), "may have gone with the tag amd", "publish --recheck")
}

func TestTheNextPruneTakesANameOutOfASharedSignature(t *testing.T) {
	w := newWorld(t)
	dropped := w.dropOne("signing: {key: cosign.key}")
	shared := signatureOf("app", dropped.Children[0].Digest)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopping := func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { stop(); <-r.Context().Done() }
	w.mirror.SetHook(fake.On("^GET .*"+strings.TrimPrefix(shared, "app:"), stopping))
	_, _ = pipeline.Prune(ctx, w.load(), w.options, pipeline.PruneOptions{Delete: true})
	w.mirror.SetHook(nil)
	equal(w, "the tag, when the run stopped", w.mirror.Digest("app:1"), "")
	equal(w, "signatures, when the run stopped", layersOf(w.mirror, shared), 2)

	w.prune().ok()
	equal(w, "signatures", layersOf(w.mirror, shared), 1)
	w.expectGone(dropped)
}

func TestAReplicasFailureDoesNotMakePruneTakeMoreFromTheFirstMirror(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	dropped := w.dropOne(oneReplica)
	w.mirror.Push("app:1", TinyList("theirs", amd64))
	east.SetHook(fake.On("^DELETE", fake.Status(http.StatusConflict)))
	w.has(errorsOf(w.prune()), "409")
	east.SetHook(nil)
	w.prune().ok()
	equal(w, "missing under the digest that was left", missingUnder(w.mirror.Contents("app"), dropped.Digest), "")
	equal(w, "the replica's tags", tagsOf(east, "app"), "2")
}
