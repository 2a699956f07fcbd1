package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

func (w *world) prune() outcome { return call(w, pipeline.Prune, pipeline.PruneOptions{Delete: true}) }

func tagsOf(r *fake.Registry, repository string) string {
	var listing struct{ Tags []string }
	_, _, body := r.Call(http.MethodGet, repository+"/tags/list", "", nil)
	Check(json.Unmarshal(body, &listing))
	slices.Sort(listing.Tags)
	return strings.Join(listing.Tags, " ")
}

// dropOne publishes app:1 and app:2, which share their amd64, and takes app:1 out of the config.
func (w *world) dropOne(more ...string) (dropped Manifest) {
	shared := TinyImage(amd64, "shared").Build()
	own := TinyImage(arm64, "1").Build()
	dropped = w.up.Push("app:1", List(shared, own, own.Attestation()))
	w.up.Push("app:2", List(shared, TinyImage(arm64, "2").Build()))
	w.config(append(more, "images: ['${UP}/app:1', '${UP}/app:2']")...)
	w.publish().ok()
	w.config(append(more, "images: ['${UP}/app:2']")...)
	return dropped
}

const bothFormats = "signing: {key: cosign.key, formats: [sig, bundle]}"

func (w *world) expectGone(dropped Manifest) {
	w.Helper()
	for _, m := range []Manifest{dropped, dropped.Children[1], dropped.Children[2]} {
		equal(w, "a manifest", w.mirror.Digest("app:"+m.Digest.String()), "")
		w.lacks(tagsOf(w.mirror, "app"), m.Digest.Encoded())
	}
	w.lacks(w.read("images.lock"), "app:1", "pruning")
	w.verify().ok()
}

// onlyByDigest is Distribution 2.8's habit.
func onlyByDigest(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	fake.On(`^DELETE .*/manifests/[^:]*$`, fake.Status(http.StatusBadRequest))(w, r, registry)
}

func TestPruneListsAndDeletesOnlyWithYes(t *testing.T) {
	for _, referrersAPI := range []bool{false, true} {
		t.Run(fmt.Sprint("referrers API ", referrersAPI), func(t *testing.T) {
			w := newWorld(t)
			if referrersAPI {
				w.mirror = fake.NewRegistryWithReferrers(t)
				w.variables["MIRROR"] = w.mirror.Host
			}
			dropped := w.dropOne(bothFormats)
			w.has(w.plan().String(), "no longer asks for: 1")
			w.has(w.publish().String(), "no longer asks for: 1")
			before := w.read("images.lock")
			listed := w.noWrites(func() outcome { return call(w, pipeline.Prune, pipeline.PruneOptions{}) }).ok()
			want := pipeline.Name{
				Reference: w.mirror.Host + "/app:1",
				State:     pipeline.Deleted,
				Previous:  dropped.Digest,
			}
			equal(w, "what is listed", slices.Equal(listed.Images[0].Names, []pipeline.Name{want}) && listed.DryRun,
				true)
			equal(w, "the lock", w.read("images.lock"), before)

			w.prune().ok()
			w.expectGone(dropped)
			_, _, referrers := w.mirror.Call(http.MethodGet, "app/referrers/"+dropped.Digest.String(), "", nil)
			w.lacks(string(referrers), "sigstore")
			equal(w, "what is left to prune", len(w.noWrites(w.prune).ok().Images), 0)
		})
	}
}

func TestPruneSparesWhatOtherPeoplesTagsNeed(t *testing.T) {
	for name, hook := range map[string]rig.Hook{"by tag": nil, "by digest": onlyByDigest} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			dropped := w.dropOne("signing: {key: cosign.key}")
			w.mirror.Push("app:theirs", dropped)
			w.mirror.SetHook(hook)
			result := w.prune().ok()
			equal(w, "their tag", w.mirror.Pull("app:theirs").Digest, dropped.Digest)
			dropped.Walk(func(m Manifest) { w.mirror.Pull(signatureOf("app", m.Digest)) })
			if equal(w, "our tag is gone", w.mirror.Digest("app:1") == "", hook == nil); hook != nil {
				w.has(result.String(), "cannot delete a tag alone")
				w.has(w.read("images.lock"), "app:1")
			}
		})
	}
}

func TestPruneLeavesATagThatSomebodyMoved(t *testing.T) {
	w := newWorld(t)
	dropped := w.dropOne()
	theirs := w.mirror.Push("app:1", TinyList("theirs", amd64))
	w.has(w.noWrites(w.prune).ok().String(), "somebody else has moved it")
	equal(w, "the tag", w.mirror.Digest("app:1"), theirs.Digest)
	w.mirror.Pull("app:" + dropped.Digest.String())
}

func TestPruneSaysSoWhereNothingCanBeDeleted(t *testing.T) {
	w := newWorld(t)
	w.dropOne(bothFormats)
	before := tagsOf(w.mirror, "app")
	w.mirror.SetHook(fake.On(`^DELETE`, fake.Status(http.StatusMethodNotAllowed)))
	w.has(w.prune().ok().String(), "is left as it is", `"changed": false`)
	equal(w, "the tags", tagsOf(w.mirror, "app"), before)
	w.has(w.read("images.lock"), "app:1")
}

func TestPruneDeletesNothingBesideATagThatItCannotRead(t *testing.T) {
	w := newWorld(t)
	w.dropOne()
	w.mirror.SetHook(fake.On(`/manifests/2$`, fake.Status(http.StatusBadRequest)))
	w.noWrites(w.prune).is(pipeline.Failed)
}

func TestPruneDoesNotLeaveBehindTheReferrersThatItWasRefused(t *testing.T) {
	w := newWorld(t)
	w.mirror = fake.NewRegistryWithReferrers(t)
	w.variables["MIRROR"] = w.mirror.Host
	dropped := w.dropOne(bothFormats)
	w.mirror.SetHook(fake.On("/referrers/"+dropped.Digest.String(), fake.Status(http.StatusForbidden)))
	w.has(w.noWrites(w.prune).is(pipeline.Failed).String(), "refuses those of "+dropped.Digest.String())
	w.mirror.SetHook(nil)
	w.prune().ok()
	w.expectGone(dropped)
}

func TestAPruneThatIsStoppedAtAnyPointIsFinishedByTheNext(t *testing.T) {
	for name, habit := range map[string]rig.Hook{"by tag": fake.First(0, nil), "by digest": onlyByDigest} {
		const allDeletes = 19
		for deletes := range allDeletes + 1 {
			t.Run(fmt.Sprint(name, " after ", deletes), func(t *testing.T) {
				w := newWorld(t)
				dropped := w.dropOne(bothFormats)
				// What a killed run leaves is the lock as it was when the last request was made.
				var lockThen string
				stop := fake.On(
					`^DELETE`,
					fake.After(deletes, func(rw http.ResponseWriter, r *http.Request, _ http.Handler) {
						lockThen = w.read("images.lock")
						fake.Status(http.StatusConflict)(rw, r, nil)
					}),
				)
				w.mirror.SetHook(func(rw http.ResponseWriter, r *http.Request, registry http.Handler) {
					habit(rw, r,
						http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { stop(rw, r, registry) }))
				})
				passed := w.prune().passed()
				if deletes == 0 || deletes == allDeletes {
					equal(w, "the prune ran to its end", passed, deletes == allDeletes)
				}
				if !passed {
					w.write("images.lock", lockThen)
				}
				for tag := range strings.FieldsSeq(tagsOf(w.mirror, "app")) {
					if pulled := w.mirror.Pull("app:" + tag); !strings.HasPrefix(tag, "sha256-") {
						pulled.Walk(func(m Manifest) { w.mirror.Pull(signatureOf("app", m.Digest)) })
					}
				}
				w.mirror.SetHook(habit)
				w.prune().ok()
				w.expectGone(dropped)
			})
		}
	}
}

func TestPruneSparesWhatAKeepListNames(t *testing.T) {
	w := newWorld(t)
	dropped := w.dropOne()
	for _, text := range []string{
		w.mirror.Host + "/app:1", "registry.example/team/app:1",
		"registry.example/app@" + dropped.Digest.String(), "registry.example/app@" + dropped.Children[1].Digest.String(),
	} {
		how := pipeline.PruneOptions{Delete: true, InUse: []config.Reference{Must(config.ParseReference(text))}}
		w.has(w.noWrites(func() outcome { return call(w, pipeline.Prune, how) }).ok().String(), "keep list")
	}
	w.prune().ok()
	w.expectGone(dropped)
}

func TestPruneKeepsToItsPatternsAndItsShard(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"coredns:1", "etcd:1", "pause:1"} {
		w.up.Push(name, TinyList(name, amd64))
	}
	w.config("images: ['${UP}/coredns:1', '${UP}/etcd:1', '${UP}/pause:1']")
	w.publish().ok()
	w.config("images: ${UP}/other:1")
	left := func() string {
		return tagsOf(w.mirror, "coredns") + "," + tagsOf(w.mirror, "etcd") + "," + tagsOf(w.mirror, "pause")
	}
	w.options.Only = []string{"nothing"}
	w.has(w.prune().String(), "matches no name")
	w.options.Only = []string{"paus*"}
	w.prune().ok()
	equal(w, "after --only", left(), "1,1,")

	others := w.read("images.lock")
	w.options.Only, w.options.Shard = nil, pipeline.Shard{Index: 1, Count: 4}
	w.prune().ok()
	equal(w, "after etcd's shard", left(), "1,,")
	merged := string(Must(pipeline.MergeLocks([]byte(others), []byte(w.read("images.lock")))))
	w.has(merged, "coredns:1")
	w.lacks(merged, "etcd:1")
}

func TestPruneFollowsASelectorOnlyAsFarAsItIsSure(t *testing.T) {
	w := newWorld(t)
	w.config("images: {source: '${UP}/app', tags: {latest: 2}}")
	for _, tag := range []string{"1.0.0", "2.0.0"} {
		w.up.Push("app:"+tag, TinyList(tag, amd64))
	}
	w.publish().ok()
	w.up.Push("app:3.0.0", TinyList("3", amd64))
	w.noWrites(w.prune).ok() // the newer one is not on the mirror yet
	w.publish().ok()

	w.stopUpstream()
	w.has(w.noWrites(w.prune).is(pipeline.Failed).String(), "none of its names is pruned")
	w.up.SetHook(nil)
	w.prune().ok()
	equal(w, "the tags", tagsOf(w.mirror, "app"), "2.0.0 3.0.0")
	w.up.Delete("app/manifests/3.0.0")
	w.noWrites(w.prune).ok()
}

func TestPruneLeavesAnImageThatIsItsOwnSource(t *testing.T) {
	w := newWorld(t)
	own := w.mirror.Push("app:1", TinyList("own", amd64))
	w.config("images: ${MIRROR}/app:1")
	w.publish().ok()
	w.config("images: ${UP}/other:1")
	w.has(w.noWrites(w.prune).ok().String(), "its own source")
	equal(w, "the tag", w.mirror.Digest("app:1"), own.Digest)
}

func TestPruneFreesAFolderMirrorOnceARunningPublishHasEnded(t *testing.T) {
	w := newWorld(t)
	w.variables["MIRROR"] = "oci:mirror"
	dropped := w.dropOne("signing: {key: cosign.key}")
	has := func(blob Blob) bool {
		_, err := os.Stat(w.path("mirror/blobs/sha256/" + blob.Digest.Encoded()))
		return err == nil
	}
	// The publish has stored its blobs, and no tag yet, when it asks upstream for the children's signatures.
	third := w.up.Push("app:3", TinyList("3", amd64))
	w.signed("images: ['${UP}/app:2', '${UP}/app:3']")
	paused, waiting := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(paused) })
	w.up.SetHook(fake.On(third.Children[0].Digest.Encoded()+`\.sig`,
		func(rw http.ResponseWriter, r *http.Request, registry http.Handler) {
			pause()
			<-waiting
			registry.ServeHTTP(rw, r)
		}))
	published := make(chan outcome)
	go func() { published <- w.publish() }()
	<-paused
	options := w.options
	resume := sync.OnceFunc(func() { close(waiting) })
	options.Events = func(e pipeline.Event) {
		if e.Kind == pipeline.Notice {
			resume()
		}
	}
	report, err := pipeline.Prune(context.Background(), w.load(), options, pipeline.PruneOptions{Delete: true})
	resume()
	(<-published).ok()
	w.has(outcome{report, err, w}.ok().String(), "Freed ")
	equal(w, "a layer of the dropped name alone", has(dropped.Children[1].Blobs[1]), false)
	equal(w, "a shared layer", has(dropped.Children[0].Blobs[1]), true)
	w.verify().ok()
}

func TestPruneTrimsTheCacheOfOldFacts(t *testing.T) {
	w := newWorld(t)
	w.dropOne()
	facts := Must(filepath.Glob(w.path("cache/scan-v*/*")))
	Check(os.Chtimes(facts[0], time.Time{}, time.Now().AddDate(0, -2, 0)))
	w.write("cache/scan-v0/old", "facts")
	w.write("cache/somebody-elses", "file")
	for _, how := range []pipeline.PruneOptions{{Cache: true}, {Cache: true, Delete: true}} {
		equal(w, "files", len(Must(filepath.Glob(w.path("cache/scan-v*/*")))), len(facts)+1)
		w.has(w.noWrites(func() outcome { return call(w, pipeline.Prune, how) }).ok().String(), "2 layers")
	}
	equal(w, "files", len(Must(filepath.Glob(w.path("cache/scan-v*/*")))), len(facts)-1)
	equal(w, "another file", w.read("cache/somebody-elses"), "file")
}

func TestPruneDeletesNothingWhereTagsCannotBeListed(t *testing.T) {
	w := newWorld(t)
	w.dropOne()
	w.mirror.SetHook(fake.On(`/tags/list`, fake.Status(http.StatusNotFound)))
	w.noWrites(w.prune).is(pipeline.Failed)
}

func TestPruneLeavesANameThatIsAnotherImagesSource(t *testing.T) {
	w := newWorld(t)
	w.dropOne()
	w.config("images: ['${UP}/app:2', {source: '${MIRROR}/app:1', names: other}]")
	w.noWrites(w.prune).ok()
}

func TestPruneLeavesARepairInPlaceThatTheLockDoesNotMark(t *testing.T) {
	w := newWorld(t)
	wrong := TinyImage(arm64, "own")
	wrong.Config = amd64
	w.mirror.Push("app:1", List(wrong.Build()))
	w.config("images: ${MIRROR}/app:1")
	w.publish().is(pipeline.Mended)
	w.write("images.lock", strings.Replace(w.read("images.lock"), `"in-place": true`, `"in-place": false`, 1))
	w.config("images: ${UP}/other:1")
	w.has(w.noWrites(w.prune).ok().String(), "its own source")
}
