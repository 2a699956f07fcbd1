package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// opensAtTag opens a gate once a tag has been written.
func (g *gate) opensAtTag(path string) rig.Hook {
	return fake.On("^PUT /v2/"+path+"$", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		registry.ServeHTTP(w, r)
		g.open()
	})
}

func TestAReplicaThatHangsHoldsNoOtherMirrorsTag(t *testing.T) {
	for name, requests := range map[string]string{
		"at every request": "", "at uploads": "^PUT .*/blobs/", "at manifests": "^PUT .*/manifests/",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			east, west := w.withReplicas()
			first, second := w.newGate(), w.newGate()
			east.SetHook(fake.On(requests, fake.Chain(first.hold, second.hold)))
			w.mirror.SetHook(first.opensAtTag("app/manifests/1"))
			west.SetHook(second.opensAtTag("k8s/app/manifests/1"))
			w.release("a")
			w.verify().ok()
		})
	}
}

func TestReplicasMoveWhileTheFirstMirrorIsDown(t *testing.T) {
	w := newWorld(t)
	east, _ := w.withReplicas()
	a := w.release("a")
	w.mirror.SetHook(isDown)
	b := w.up.Push("app:1", TinyList("b", amd64, arm64)).Digest
	w.publish().is(pipeline.Failed)
	equal(w, "the replica", east.Digest("app:1"), b)
	w.survivesSigned(east, "app", a)
	w.has(w.read("images.lock"), a.String(), b.String())

	w.mirror.SetHook(nil)
	w.publish().ok()
	w.survivesSigned(w.mirror, "app", a)
	w.verify().ok()
}

func TestPruneDoesNotWaitForItselfWhenAReplicaIsALinkToTheMirror(t *testing.T) {
	w := newWorld(t)
	w.variables["MIRROR"] = "oci:mirror"
	w.dropOne()
	Check(os.Symlink(w.path("mirror"), w.path("link")))
	w.config("replicas: 'oci:link'", "images: ${UP}/app:2")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	options := w.options
	options.Events = func(e pipeline.Event) {
		if e.Kind == pipeline.Notice {
			t.Error(e.Text)
			stop()
		}
	}
	report, err := pipeline.Prune(ctx, w.load(), options, pipeline.PruneOptions{Delete: true})
	outcome{report, err, w}.ok()
	w.lacks(w.read("mirror/index.json"), `"app:1"`)
	w.verify().ok()
}

func TestALockedPruneTakesASelectorsTagsFromTheLock(t *testing.T) {
	w := newWorld(t)
	w.config("images: {source: '${UP}/app', tags: {latest: 2}}")
	for _, tag := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		w.up.Push("app:"+tag, TinyList(tag, amd64))
		w.publish().ok()
	}
	w.stopUpstream()
	w.up.Requests()
	call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true, Locked: true}).ok()
	equal(w, "the tags", tagsOf(w.mirror, "app"), "2.0.0 3.0.0")
	equal(w, "requests to upstream", len(w.up.Requests()), 0)
}

func TestAKeepListCostsNoRequests(t *testing.T) {
	t.Parallel()
	var costs []int
	for _, count := range []int{0, 50} {
		w := newSerialWorld(t)
		w.dropOne("signing: {key: cosign.key}")
		running := make([]digest.Digest, count)
		for i := range running {
			running[i] = digest.FromString(fmt.Sprint(i))
		}
		w.mirror.Requests()
		w.pruneKeeping(running...).ok()
		costs = append(costs, len(w.mirror.Requests()))
	}
	if costs[1] != costs[0] {
		t.Errorf("%d requests with a keep list, and %d without", costs[1], costs[0])
	}
}
