package pipeline_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

const oneReplica = "replicas: '${EAST}'"

func (w *world) withReplica() *fake.Registry {
	east := fake.NewRegistry(w.T)
	w.variables["EAST"] = east.Host
	return east
}

func neverAnswer(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// publishUntil stops a publish once a condition holds, and fails the test if it never does.
func (w *world) publishUntil(what string, holds func() bool) {
	w.Helper()
	ctx, stop := context.WithCancel(w.Context())
	defer stop()
	ended := make(chan struct{})
	cfg := w.load()
	go func() {
		defer close(ended)
		_, _ = pipeline.Publish(ctx, cfg, w.options, pipeline.PublishOptions{})
	}()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Errorf("still waiting for %s", what)
			break
		}
	}
	stop()
	select {
	case <-ended:
	case <-time.After(3 * time.Minute):
		w.Fatal("the run does not end when it is stopped")
	}
}

// pushMany pushes app0:1, app1:1 and so on, and gives a condition that a registry serves them all.
func (w *world) pushMany(count int, release string) (images string, servedBy func(*fake.Registry) func() bool) {
	pushed := map[string]Manifest{}
	images = "images:"
	for i := range count {
		name := fmt.Sprintf("app%d:1", i)
		pushed[name] = w.up.Push(name, TinyList(name+release, amd64, arm64))
		images += "\n- ${UP}/" + name
	}
	return images, func(r *fake.Registry) func() bool {
		return func() bool {
			for name, m := range pushed {
				if r.Digest(name) != m.Digest {
					return false
				}
			}
			return true
		}
	}
}

var kindsOfRequest = []string{
	"^HEAD .*/manifests/", "^GET .*/manifests/", "^HEAD .*/blobs/", "^GET .*/blobs/", "^POST ", "^PUT .*/blobs/",
	"^PUT .*/manifests/",
}

func TestAMirrorThatFailsAtOneKindOfRequestStopsNoOther(t *testing.T) {
	for _, broken := range []string{"first", "replica"} {
		for _, how := range []string{"hangs", "refuses"} {
			for _, requests := range kindsOfRequest {
				if broken == "first" && requests == "^GET .*/manifests/" {
					continue // a changed image is judged by what the first mirror serves, once that has answered
				}
				t.Run(strings.Join([]string{broken, how, requests}, " "), func(t *testing.T) {
					w := newWorld(t)
					bad, good := w.withReplica(), w.mirror
					if broken == "first" {
						bad, good = good, bad
					}
					images, _ := w.pushMany(3, "a")
					w.signed(oneReplica, images)
					w.publish().ok()
					_, servedBy := w.pushMany(3, "b")
					hook := fake.Status(http.StatusBadRequest)
					if how == "hangs" {
						hook = neverAnswer
					}
					bad.SetHook(fake.On(requests, hook))
					w.options.Jobs, w.options.StallTimeout = 1, time.Hour
					w.publishUntil("the other mirror", servedBy(good))
				})
			}
		}
	}
}

func TestAReplicaThatHangsAtUploadsLeavesRoomInTheSpool(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	const count, layers = 80, 5
	images := "images:"
	for i := range count {
		image := TinyImage(amd64, "a")
		for layer := range layers {
			image.Layers = append(image.Layers, PlainLayer(Data("file", fmt.Append(nil, i, layer))))
		}
		w.up.Push(fmt.Sprint("app:", i), image.Build())
		images += fmt.Sprint("\n- ${UP}/app:", i)
	}
	w.config(oneReplica, images)
	east.SetHook(fake.On("^PUT .*/blobs/", neverAnswer))
	w.options.Jobs = 32
	w.publishUntil("the first mirror", func() bool { return w.mirror.Digest(fmt.Sprint("app:", count-1)) != "" })
}

func TestASlowReplicaCostsNoSecondDownload(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	images, _ := w.pushMany(60, "a")
	w.config(oneReplica, images)
	east.SetHook(fake.On("^PUT .*/blobs/", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		time.Sleep(200 * time.Millisecond)
		registry.ServeHTTP(w, r)
	}))
	w.up.Requests()
	w.publish().ok()
	equal(w, "downloads of two layers and two configs for each image", len(blobDownloads(w.up)), 60*4)
}

func TestAFirstMirrorThatLagsDoesNotWaitForAReplicaThatHangsAtDownloads(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	images, servedBy := w.pushMany(40, "a")
	w.config(oneReplica, images)
	east.SetHook(fake.On("^GET .*/blobs/", neverAnswer))
	w.mirror.SetHook(fake.On("^PUT .*/blobs/", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		for deadline := time.Now().Add(5 * time.Second); !servedBy(east)() && time.Now().Before(deadline); {
			time.Sleep(200 * time.Millisecond)
		}
		registry.ServeHTTP(w, r)
	}))
	w.options.Jobs, w.options.StallTimeout = 2, time.Hour
	w.publishUntil("the first mirror", servedBy(w.mirror))
}

func TestAFirstMirrorThatMissedAMoveIsNotSaidToBeMovedBySomebodyElse(t *testing.T) {
	for _, history := range []string{"history: 0", "history: 2"} {
		t.Run(history, func(t *testing.T) {
			w := newWorld(t)
			w.withReplica()
			w.signed(oneReplica, history, "images: ${UP}/app:1")
			w.release("a")
			w.up.Push("app:1", TinyList("b", amd64, arm64))
			w.mirror.SetHook(fake.Status(http.StatusBadRequest))
			w.publish().is(pipeline.Failed)
			w.mirror.SetHook(nil)
			w.lacks(w.publish().ok().String(), "somebody else")
		})
	}
}

func TestADroppedNameIsPrunedFromAReplicaThatMissedItsLastMove(t *testing.T) {
	for _, history := range []string{"history: 0", "history: 2"} {
		t.Run(history, func(t *testing.T) {
			w := newWorld(t)
			east := w.withReplica()
			w.up.Push("other:1", TinyList("other", amd64))
			w.config(oneReplica, history, "images: ${UP}/app:1")
			w.release("a")
			w.up.Push("app:1", TinyList("b", amd64, arm64))
			east.SetHook(fake.Status(http.StatusBadRequest))
			w.publish().is(pipeline.Failed)
			east.SetHook(nil)
			w.config(oneReplica, history, "images: ${UP}/other:1")
			w.prune().ok()
			equal(w, "the replica's tags", tagsOf(east, "app"), "")
		})
	}
}

func TestAReplicaThatStandsInAcceptsNothingThatTheFirstMirrorWouldRefuse(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${UP}/app:1")
	w.release("a")
	b := w.up.Push("app:1", TinyList("b", amd64)).Digest
	w.publish().is(pipeline.Faulty)

	east := w.withReplica()
	w.config(oneReplica, "images: ${UP}/app:1")
	w.mirror.SetHook(fake.Status(http.StatusBadRequest))
	w.publish()
	equal(w, "the replica", east.Digest("app:1"), "")
	w.lacks(w.read("images.lock"), b.String())
}

func TestAReplicaThatOverwriteHoldsIsExplained(t *testing.T) {
	w := newWorld(t)
	w.withReplica()
	w.config(oneReplica, "images: {source: '${UP}/app:1', overwrite: false}")
	w.release("a")
	w.mirror.Delete("app/manifests/1")
	w.release("b")
	w.has(w.publish().String(), "because overwrite is false")
}
