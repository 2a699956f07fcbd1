package pipeline_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

// afterImage holds upstream's answer for app:1 until the run has finished another image.
func (w *world) afterImage(other string) {
	finished := make(chan struct{})
	finish := sync.OnceFunc(func() { close(finished) })
	w.options.Events = func(e pipeline.Event) {
		if e.Kind == pipeline.Finished && strings.HasSuffix(e.Image, other) {
			finish()
		}
	}
	w.up.SetHook(fake.On("/app/manifests/1$", func(rw http.ResponseWriter, r *http.Request, registry http.Handler) {
		select {
		case <-finished:
			registry.ServeHTTP(rw, r)
		case <-r.Context().Done():
		}
	}))
}

func TestARunRestoresNoMoreHistoryThanItsPlanSays(t *testing.T) {
	for name, lost := range map[string]func(Manifest) string{
		"the index":  func(m Manifest) string { return "manifests/" + m.Digest.String() },
		"a platform": func(m Manifest) string { return "manifests/" + m.Children[0].Digest.String() },
		"a config":   func(m Manifest) string { return "blobs/" + m.Children[0].Blobs[0].Digest.String() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			// Upstream cannot complete a repaired image.
			wrong := TinyImage(arm64, "a")
			wrong.Config = amd64
			source := w.up.Push("app:1", List(wrong.Build()))
			w.config("images: ${UP}/app:1")
			earlier := w.publish().ok().Images[0].Digest
			w.up.Push("app:1", TinyList("b", arm64))
			w.publish().ok()
			w.mirror.Delete("app/" + lost(w.mirror.Pull("app:"+earlier.String())))

			east := w.withReplica()
			w.up.Push("app:2", source)
			w.config(oneReplica, "images: {source: '${UP}/app', tags: [1, 2]}")
			planned := w.plan().ok()
			w.has(planned.String(), "The history of app:1 has lost "+earlier.String())
			w.afterImage("app:2")
			equal(w, "the steps", spell(stepsOf(w.publish().ok())), spell(stepsOf(planned)))

			w.recheck().ok()
			for _, mirror := range []*fake.Registry{w.mirror, east} {
				equal(w, "the history after a recheck", mirror.Digest(historyOf(earlier)), earlier)
			}
		})
	}
}

func TestABlobThatWasRefusedAndSentAgainIsNotTakenForLost(t *testing.T) {
	w := newWorld(t)
	wrong := TinyImage(arm64, "a")
	wrong.Config = amd64
	source := w.up.Push("app:1", List(wrong.Build()))
	w.config("images: ${UP}/app:1")
	earlier := w.publish().ok().Images[0].Digest
	config := w.mirror.Pull("app:1").Children[0].Blobs[0].Digest

	w.up.Push("app:1", TinyList("b", arm64))
	w.up.Push("app:2", source)
	w.config("images: {source: '${UP}/app', tags: [1, 2]}")
	w.mirror.SetHook(fake.On("^(HEAD|GET) .*/blobs/"+config.String(), fake.First(2, fake.Status(http.StatusForbidden))))
	w.afterImage("app:2")
	w.mirror.Requests()
	w.publish().ok()
	equal(w, "uploads of the config", matching(w.mirror.Requests(), "^PUT .*"+config.Encoded()), 1)
	equal(w, "the history", w.mirror.Digest(historyOf(earlier)), earlier)
}
