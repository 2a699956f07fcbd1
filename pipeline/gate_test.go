package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// scanner is a gate that pulls what it is given, and refuses one platform.
type scanner struct {
	*world
	refuses string

	mu    sync.Mutex
	hosts map[string]bool
	seen  []string
}

func (s *scanner) Check(_ context.Context, image, platform string) error {
	ref := Must(config.ParseReference(image))
	from := Store{Client: http.DefaultClient, Host: ref.Host}
	from.Pull(ref.Repository + ":" + ref.Digest.String())
	equal(s.world, "a signature before the gate", from.Digest(signatureOf(ref.Repository, ref.Digest)), "")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts[ref.Host], s.seen = true, append(s.seen, platform)
	if platform == s.refuses {
		return errors.New("it has a flaw")
	}
	return nil
}

// publishThrough gives the platforms that the gate was asked about.
func (w *world) publishThrough(refuses string) (_ outcome, asked string, hosts map[string]bool) {
	w.Helper()
	s := &scanner{world: w, refuses: refuses, hosts: map[string]bool{}}
	o := call(w, pipeline.Publish, pipeline.PublishOptions{Gate: s})
	slices.Sort(s.seen)
	return o, strings.Join(s.seen, " "), s.hosts
}

func TestAGateHoldsBackEveryMirrorUntilItPasses(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	w.signed(twoReplicas, "originals: true", "images: {source: '${UP}/app:1', names: [app, alias]}")
	w.pushFaulty("1")
	for range 2 { // what a refused run has left on the mirror has not passed
		o, asked, hosts := w.publishThrough(arm64)
		f := o.is(pipeline.Faulty).finding(finding.GateFailed)
		equal(w, "the finding", f.Platform+": "+f.Message, arm64+": it has a flaw")
		equal(w, "asked", asked, amd64+" "+arm64)
		equal(w, "it read the first mirror", len(hosts) == 1 && hosts[w.mirror.Host], true)
		for _, mirror := range []*fake.Registry{w.mirror, east, west} {
			for _, repository := range mirror.Repositories() {
				equal(w, "tags in "+repository, len(mirror.Contents(repository).Tags), 0)
			}
		}
	}
	o, _, _ := w.publishThrough("")
	o.ok()
	w.verify().ok()
	o, asked, _ := w.publishThrough(arm64)
	equal(w, "asked in an unchanged run", asked, "")
	o.ok()

	w.up.Push("app:1", List(TinyImage(amd64, "1").Build(), TinyImage(arm64, "2").Build()))
	o, asked, _ = w.publishThrough(amd64)
	equal(w, "asked when one platform is new", asked, arm64)
	o.ok()
}

func TestAGateReadsWhatHasNoTagYet(t *testing.T) {
	for name, newIn := range map[string]func(*testing.T) *world{"a registry": newWorld, "a folder": newFolderWorld} {
		t.Run(name, func(t *testing.T) {
			w := newIn(t)
			w.up.Push("app:1", TinyImage(amd64, "1").Build())
			w.up.Push("app:2", TinyImage(amd64, "1").Build())
			w.config("images: {source: '${UP}/app', tags: [1, 2]}")
			o, asked, _ := w.publishThrough(amd64)
			o.is(pipeline.Faulty, pipeline.Faulty)
			equal(w, "asked", asked, amd64)
			o, _, _ = w.publishThrough("")
			o.ok()
		})
	}
}

func TestAGateSeesAnImageThatIsOnlySigned(t *testing.T) {
	w := newWorld(t)
	own := w.mirror.Push("app:1", TinyList("1", amd64))
	w.signed("images: ${MIRROR}/app:1")
	o, _, _ := w.publishThrough(amd64)
	o.is(pipeline.Faulty)
	equal(w, "the signature", w.mirror.Digest(signatureOf("app", own.Digest)), "")
}

func TestAGateReadsAReplicaWhileTheFirstMirrorIsDown(t *testing.T) {
	w := newWorld(t)
	east, west := w.withReplicas()
	w.up.Push("app:1", TinyList("1", amd64))
	w.mirror.SetHook(isDown)
	_, asked, _ := w.publishThrough(amd64)
	equal(w, "asked", asked, amd64)
	equal(w, "the replicas", east.Digest("app:1")+west.Digest("k8s/app:1"), "")
}

func TestTheAttestationNamesTheVersionThatFirstMadeTheRepair(t *testing.T) {
	w := newWorld(t)
	w.pushFaulty("1")
	w.signed("images: ${UP}/app:1")
	w.options.Version = "v1.2.3"
	repaired := w.publish().ok().Images[0].Digest
	w.options.Version = "v2.0.0"
	w.noWrites(w.publish).ok()
	w.noWrites(w.recheck).ok()
	w.has(repairIn(w.mirror.Pull(attestationsOf(repaired))), `"fixarch-version":"v1.2.3"`)
}

func repairIn(attestations Manifest) string { return string(attestations.Blobs[1].Content) }

type openGate struct{}

func (openGate) Check(context.Context, string, string) error { return nil }

// Each mirror has one slot and leads some of the images, so each could be waiting for the other's verdict.
func TestMirrorsDoNotWaitForEachOtherAtTheGate(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	for range 6 {
		w, lines := newSerialWorld(t), []string{"replicas: " + fake.NewRegistry(t).Host, "images:"}
		for i := range 4 {
			up, name := fake.NewRegistry(t), fmt.Sprint("app", i, ":1")
			up.Push(name, TinyList(name, amd64))
			lines = append(lines, "- "+up.Host+"/"+name)
		}
		w.signed(lines...)
		w.options.Jobs = 1
		slowOnce := sync.OnceFunc(func() { time.Sleep(3 * time.Second) })
		w.mirror.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/app2/manifests/1") {
				slowOnce()
			}
			registry.ServeHTTP(response, r)
		})
		runs.Go(func() {
			equal(w, "it passed", call(w, pipeline.Publish, pipeline.PublishOptions{Gate: openGate{}}).passed(), true)
		})
	}
	runs.Wait()
}
