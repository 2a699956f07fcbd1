package pipeline_test

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// waysOfDeleting are the habits of the registries that delete.
var waysOfDeleting = []struct {
	name        string
	hook        func(*fake.Registry) rig.Hook
	deletesTags bool
}{
	{"Distribution 3", func(*fake.Registry) rig.Hook { return nil }, true},
	{"Distribution 2.8", (*fake.Registry).AsDistribution2, false},
	{"Harbor", (*fake.Registry).AsHarbor, false},
	{"Quay", (*fake.Registry).AsQuay, true},
}

func onEachRegistry(t *testing.T, test func(w *world)) {
	for _, way := range waysOfDeleting {
		t.Run(way.name, func(t *testing.T) {
			w := newWorld(t)
			w.mirror.SetHook(way.hook(w.mirror))
			test(w)
		})
	}
}

var isDown = fake.Status(http.StatusBadRequest)

// survives collects the garbage, and then wants a digest to be whole.
func (w *world) survives(r *fake.Registry, repository string, d digest.Digest) {
	w.Helper()
	r.CollectGarbage()
	if missing := missingUnder(r.Contents(repository), d); missing != "" {
		w.Errorf("%s@%s has lost %s", repository, d, missing)
	}
}

// survivesSigned also wants a signature on each of its manifests.
func (w *world) survivesSigned(r *fake.Registry, repository string, d digest.Digest) {
	w.Helper()
	w.survives(r, repository, d)
	for part := range r.Contents(repository).Under(d) {
		if r.Digest(signatureOf(repository, part)) == "" {
			w.Errorf("%s@%s has lost its signature", repository, part)
		}
	}
}

// missingUnder gives a manifest or blob that a digest lacks, or "".
func missingUnder(c fake.Contents, d digest.Digest) digest.Digest {
	links := c.Manifests[d]
	if links == nil {
		return d
	}
	for _, child := range links.Manifests {
		if missing := missingUnder(c, child.Digest); missing != "" {
			return missing
		}
	}
	for _, blob := range links.Blobs() {
		if !c.Blobs[blob] {
			return blob
		}
	}
	return ""
}

func (w *world) pruneKeeping(digests ...digest.Digest) outcome {
	how := pipeline.PruneOptions{Delete: true}
	for _, d := range digests {
		how.InUse = append(how.InUse, config.Reference{Digest: d})
	}
	return call(w, pipeline.Prune, how)
}

func TestARollbackKeepsTheOwnersPushThatNoPublishHasSeen(t *testing.T) {
	for _, label := range []string{arm64, amd64} {
		t.Run("arm64 labelled "+label, func(t *testing.T) {
			w := newWorld(t)
			w.signed("images: ${MIRROR}/app:1")
			push := func(name string) digest.Digest {
				child := TinyImage(arm64, name)
				child.Config = label
				return w.mirror.Push("app:1", List(child.Build())).Digest
			}
			push("a")
			a := w.publish().ok().Images[0].Digest
			push("b")
			w.publish().ok()
			unseen := push("c")
			w.rollBack(pipeline.RollbackOptions{}).ok()
			equal(w, "the name", w.mirror.Digest("app:1"), a)
			equal(w, "the push's tag", w.mirror.Digest("app:1-original-"+unseen.Encoded()[:12]), unseen)
			w.prune().ok()
			w.survives(w.mirror, "app", unseen)
		})
	}
}

func TestPruneLeavesOtherPeoplesTagsThatAreNamedLikeAttachments(t *testing.T) {
	for _, suffix := range []string{"", ".imgpkg", ".sbom"} {
		t.Run("sha256-HEX"+suffix, func(t *testing.T) {
			w := newWorld(t)
			dropped := w.dropOne("signing: {key: cosign.key}")
			// imgpkg tags an image with its own digest.
			own := "app:sha256-" + dropped.Children[1].Digest.Encoded() + suffix
			other := "app:sha256-" + dropped.Digest.Encoded() + suffix
			tags := map[string]Manifest{own: dropped.Children[1], other: TinyList("theirs", amd64)}
			for name, m := range tags {
				w.mirror.Push(name, m)
			}
			w.prune().ok()
			equal(w, "the dropped name", w.mirror.Digest("app:1"), "")
			for name, m := range tags {
				equal(w, name, w.mirror.Digest(name), m.Digest)
				w.survives(w.mirror, "app", m.Digest)
			}
		})
	}
}

func TestAFoldersSweepLeavesTheBlobsOfAManifestOfAnUnknownKind(t *testing.T) {
	w := newWorld(t)
	w.variables["MIRROR"] = "oci:mirror"
	w.dropOne()
	const kind = "application/vnd.oci.artifact.manifest.v1+json"
	content := NewBlob("text/plain", []byte("theirs"))
	manifest := NewBlob(kind, Must(json.Marshal(map[string]any{"mediaType": kind, "blobs": []any{content.Descriptor}})))
	manifest.Annotations = map[string]string{ocispec.AnnotationRefName: "other:theirs"}
	var index ocispec.Index
	Check(json.Unmarshal([]byte(w.read("mirror/index.json")), &index))
	index.Manifests = append(index.Manifests, manifest.Descriptor)
	w.write("mirror/index.json", string(Must(json.Marshal(index))))
	for _, blob := range []Blob{content, manifest} {
		w.write("mirror/blobs/sha256/"+blob.Digest.Encoded(), string(blob.Content))
	}
	w.prune()
	w.lacks(w.read("mirror/index.json"), `"app:1"`)
	_, err := os.Stat(w.path("mirror/blobs/sha256/" + content.Digest.Encoded()))
	equal(w, "looking for their blob", err, nil)
}

func TestAKeepListProtectsAPlatformUnderAnExpiredIndex(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		w.signed("history: 1", "images: ${UP}/app:1")
		a, _, _ := w.release("a"), w.release("b"), w.release("c")
		running := w.mirror.Pull("app:" + a.String()).Children[1].Digest
		w.pruneKeeping(running).ok()
		w.survivesSigned(w.mirror, "app", running)
		w.prune().ok()
		equal(w, "the index, once nothing runs it", w.mirror.Digest(historyOf(a)), "")
	})
}

func TestPruneLeavesWhatImagesYAMLReadsFromTheMirror(t *testing.T) {
	part := TinyList("part", arm64)
	for name, setting := range map[string]string{
		"platform-tags":            "platform-tags: {linux/amd64: '1', linux/arm64: '${MIRROR}/part:1'}",
		"a patch's file":           "patch: {files: {/app: {image: '${MIRROR}/part:1'}}}",
		"a patch's file by digest": "patch: {files: {/app: {image: '${MIRROR}/part@" + part.Digest.String() + "'}}}",
		"a patch's old base":       "patch: {base: {from: '${MIRROR}/part:1', to: '${UP}/part:1'}}",
		"a patch's new base":       "patch: {base: {from: '${UP}/part:1', to: '${MIRROR}/part:1'}}",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.Push("part:1", part)
			w.up.Push("app:1", TinyList("app", amd64))
			w.signed("images: ${UP}/part:1")
			w.publish().ok()
			w.signed("images: {source: '${UP}/app:1', " + setting + "}")
			w.publish().ok()
			w.prune().ok()
			equal(w, "the tag", w.mirror.Digest("part:1"), part.Digest)
			w.survivesSigned(w.mirror, "part", part.Digest)
		})
	}
}

func TestPruneLeavesTheLastCopyOfARenamedImage(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("team/app:1", TinyList("a", amd64))
	w.signed("images: ${UP}/team/app:1")
	w.publish().ok()
	w.up.Delete("team/app/manifests/" + source.Digest.String())
	w.signed("flatten: true", "images: ${UP}/team/app:1")
	equal(w, "a publish passes", w.publish().passed(), false)
	w.prune().ok()
	w.survivesSigned(w.mirror, "team/app", source.Digest)

	w.up.Push("team/app:1", source)
	w.publish().ok()
	w.prune().ok()
	equal(w, "the old name, once the new one is there", tagsOf(w.mirror, "team/app"), "")
}

func TestPruneLeavesTheOnlyVersionOnAReplicaThatMissedTheNewerOne(t *testing.T) {
	for name, tags := range map[string][2]string{
		"a list": {"[1.0.0]", "[2.0.0]"}, "a selector": {"{latest: 1}", "{latest: 1}"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			east, _ := w.withReplicas()
			old := w.up.Push("app:1.0.0", TinyList("1", amd64)).Digest
			w.signed(twoReplicas, "images: {source: '${UP}/app', tags: "+tags[0]+"}")
			w.publish().ok()
			w.up.Push("app:2.0.0", TinyList("2", amd64))
			w.signed(twoReplicas, "images: {source: '${UP}/app', tags: "+tags[1]+"}")
			east.SetHook(isDown)
			w.publish().is(pipeline.Failed)
			east.SetHook(nil)
			w.prune().ok()
			equal(w, "on the first mirror", w.mirror.Digest("app:1.0.0"), "")
			equal(w, "on the replica", east.Digest("app:1.0.0"), old)
			w.survivesSigned(east, "app", old)

			w.publish().ok()
			w.prune().ok()
			equal(w, "on the replica, once it has the newer one", east.Digest("app:1.0.0"), "")
		})
	}
}

func TestPruneLeavesALiveTagOfAReplicaUnderTheMirrorsPrefix(t *testing.T) {
	w := newWorld(t)
	w.signed("images: {source: '${UP}/app:1', names: [app, copy/app]}")
	a := w.release("a")
	w.signed("replicas: ${MIRROR}/copy", "images: ${UP}/app:1")
	w.publish().ok()
	w.prune().ok()
	equal(w, "the replica's tag", w.mirror.Digest("copy/app:1"), a)
	w.verify().ok()
}

func TestAPublishToAnotherMirrorExpiresNoHistory(t *testing.T) {
	w := newWorld(t)
	w.signed("images: ${UP}/app:1")
	a, b, _ := w.release("a"), w.release("b"), w.release("c")
	w.variables["MIRROR"] = fake.NewRegistry(t).Host
	w.publish().ok()
	w.variables["MIRROR"] = w.mirror.Host
	w.prune().ok()
	w.survivesSigned(w.mirror, "app", a)
	w.survivesSigned(w.mirror, "app", b)
	w.rollBack(pipeline.RollbackOptions{To: a.Encoded()[:12]}).ok()
}

func TestAReplicaThatMissedManyMovesKeepsWhatItWasServing(t *testing.T) {
	w := newWorld(t)
	east, _ := w.withReplicas()
	w.signed(twoReplicas, "history: 1", "images: ${UP}/app:1")
	served := w.release("a")
	east.SetHook(isDown)
	for _, name := range []string{"b", "c", "d"} {
		w.up.Push("app:1", TinyList(name, amd64, arm64))
		w.publish().is(pipeline.Failed)
	}
	east.SetHook(nil)
	w.publish().ok()
	w.survivesSigned(east, "app", served)
	w.prune().ok()
	equal(w, "its tag after a prune", east.Digest(historyOf(served)), "")
}

func TestPruneSaysThatALockBelongsToOneConfig(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"one:1", "other:1"} {
		w.up.Push(name, TinyList(name, amd64))
		w.config("images: ${UP}/" + name)
		w.publish().ok()
	}
	listed := w.noWrites(func() outcome { return call(w, pipeline.Prune, pipeline.PruneOptions{}) }).ok()
	w.has(strings.Join(listed.Notes, "\n"), "belongs to one config")
}

func TestPruneLeavesAPlatformSignedWhenItsOwnTagIsDropped(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		list := w.up.Push("app:1", TinyList("1", amd64, arm64))
		w.up.Push("app:1-arm64", list.Children[1])
		w.signed("images: ['${UP}/app:1', '${UP}/app:1-arm64']")
		w.publish().ok()
		w.signed("images: ${UP}/app:1")
		w.prune().ok()
		w.survivesSigned(w.mirror, "app", list.Digest)
		w.verify().ok()
	})
}
