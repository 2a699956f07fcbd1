package pipeline_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/finding"
)

// attachTo puts layers under one of a digest's tags, as a vendor's cosign would.
func attachTo(r *fake.Registry, subject digest.Digest, suffix string, layers int) {
	types := map[string]string{
		".sig": "application/vnd.dev.cosign.simplesigning.v1+json", ".att": "application/vnd.dsse.envelope.v1+json",
		".sbom": "text/spdx+json",
	}
	var blobs []Blob
	for i := range layers {
		blobs = append(blobs, NewBlob(types[suffix], fmt.Append(nil, subject, suffix, i)))
	}
	set := Artifact(ocispec.Manifest{}, NewBlob(ocispec.MediaTypeImageConfig, []byte("{}")), blobs...)
	r.Push("app:sha256-"+subject.Encoded()+suffix, set)
}

// pushFaulty gives upstream's app:1 a mislabelled arm64, and attestations on its list.
func (w *world) pushFaulty(release string) Manifest {
	wrong := TinyImage(arm64, release)
	wrong.Config = amd64
	list := w.up.Push("app:1", List(TinyImage(amd64, release).Build(), wrong.Build()))
	attachTo(w.up, list.Digest, ".att", 2)
	return list
}

func originalHistoryOf(d digest.Digest) string { return "app:history-1-original-" + d.Encoded()[:12] }

func attestationsOf(d digest.Digest) string { return "app:sha256-" + d.Encoded() + ".att" }

// keepsOriginal wants a tag to hold upstream's digest whole, with its attestations and with no signature of ours.
func (w *world) keepsOriginal(r *fake.Registry, tag string, d digest.Digest) {
	w.Helper()
	equal(w, tag, r.Digest(tag), d)
	w.survives(r, "app", d)
	equal(w, "the attestations of "+tag, r.Digest(attestationsOf(d)), w.up.Digest(attestationsOf(d)))
	equal(w, "a signature on "+tag, r.Digest(signatureOf("app", d)), "")
	equal(w, "a bundle on "+tag, r.Digest("app:sha256-"+d.Encoded()), "")
}

func TestWithoutOriginalsTheReportCountsWhatStaysBehind(t *testing.T) {
	w := newWorld(t)
	wrong, kept, left := TinyImage(arm64, "1"), TinyImage(amd64, "1").Build(), TinyImage("linux/s390x", "1").Build()
	wrong.Config = amd64
	list := w.up.Push("app:1", List(kept, wrong.Build(), left, wrong.Build().Attestation(), kept.Attestation()))
	attachTo(w.up, list.Digest, ".sig", 2)
	attachTo(w.up, list.Digest, ".att", 3)
	attachTo(w.up, left.Digest, ".sbom", 1)
	attachTo(w.up, kept.Digest, ".sbom", 1)
	w.config("platforms: [amd64, arm64]", "images: ${UP}/app:1")
	w.has(w.publish().ok().String(),
		"left out: 2 signatures, 3 attestations, 1 SBOM, 1 attestation manifest of the index. `originals: true`")

	w.config("originals: true", "platforms: [amd64, arm64]", "images: ${UP}/app:1")
	w.lacks(w.publish().ok().String(), "left behind", "are not carried")
	equal(w, "the original", w.mirror.Pull("app:1-original").Digest, list.Digest)
	equal(w, "the SBOM of what is left out", w.mirror.Digest("app:sha256-"+left.Digest.Encoded()+".sbom") != "", true)
}

func TestAnOriginalFollowsItsName(t *testing.T) {
	onEachRegistry(t, func(w *world) {
		settings := []string{"signing: {key: cosign.key, formats: [sig, bundle]}", "originals: true", "history: 1"}
		w.config(append(settings, "images: ['${UP}/app:1', '${UP}/healthy:1']")...)
		w.up.Push("healthy:1", TinyList("healthy", amd64))
		first := w.pushFaulty("1").Digest
		w.publish().ok()
		w.keepsOriginal(w.mirror, "app:1-original", first)
		equal(w, "the original of a healthy image", w.mirror.Digest("healthy:1-original"), "")
		before := w.read("images.lock")
		w.noWrites(w.publish)
		w.noWrites(w.recheck)
		equal(w, "the lock", w.read("images.lock"), before)

		second := w.pushFaulty("2").Digest
		w.publish().ok()
		w.keepsOriginal(w.mirror, originalHistoryOf(first), first)
		w.rollBack(pipeline.RollbackOptions{}).ok()
		w.keepsOriginal(w.mirror, "app:1-original", first)
		w.keepsOriginal(w.mirror, originalHistoryOf(second), second)
		w.rollBack(pipeline.RollbackOptions{Undo: true}).ok()
		w.verify().ok()

		w.release("repaired upstream")
		w.has(w.publish().String(), "app:1 has no original now")
		w.prune()
		w.keepsOriginal(w.mirror, originalHistoryOf(second), second)
		equal(w, "the expired original", w.mirror.Digest("app:"+first.String())+w.mirror.Digest(attestationsOf(first)), "")
		w.verify().ok()

		w.pushFaulty("3")
		w.publish().ok()
		w.config(append(settings, "images: ${UP}/healthy:1")...)
		w.prune().ok()
		equal(w, "what is left", len(w.mirror.Contents("app").Tags), 0)
		w.lacks(w.read("images.lock"), "app:1")
	})
}

func TestVerifyMissesAnOriginalAndARecheckRestoresIt(t *testing.T) {
	w := newWorld(t)
	w.signed("images: {source: '${UP}/app:1', originals: true}")
	original := w.pushFaulty("1")
	w.publish().ok()
	w.mirror.Delete("app/manifests/1-original")
	w.has(w.verify().finding(finding.MissingTag).Message, "app:1-original")
	w.recheck().ok()
	w.mirror.Delete("app/blobs/" + original.Children[1].Blobs[0].Digest.String())
	w.has(w.verify().finding(finding.MissingContent).Message, "1-original")
	w.recheck().ok()
	w.keepsOriginal(w.mirror, "app:1-original", original.Digest)
}

func TestAnOriginalCostsNobodyElseATag(t *testing.T) {
	w := newWorld(t)
	theirs := w.mirror.Push("app:1-original", TinyList("theirs", amd64))
	w.pushFaulty("1")
	w.signed("originals: true", "images: ${UP}/app:1")
	w.publish().ok()
	w.survives(w.mirror, "app", theirs.Digest)

	long := strings.Repeat("x", 127)
	w.signed("originals: true", "images: {source: '${UP}/app:1', names: ['app:"+long+"1', 'app:"+long+"2']}")
	w.publish().ok()
	equal(w, "tags of long originals", strings.Count(tagsOf(w.mirror, "app"), "x-"), 2)

	w.signed("originals: true", "images: ['${UP}/app:1', '${UP}/app:1-original']")
	_, err := w.tryLoad()
	w.has(fmt.Sprint(err), "would be kept as app:1-original")
}

func TestAnOriginalThatIsNotWholeHoldsItsNameBack(t *testing.T) {
	w := newWorld(t)
	list := w.up.Push("app:1", TinyList("1", amd64, arm64))
	w.up.Delete("app/blobs/" + list.Children[1].Blobs[1].Digest.String())
	w.signed("originals: true", "platforms: [amd64]", "images: ${UP}/app:1")
	w.has(w.publish().String(), "`originals: false`")
	equal(w, "the name", w.mirror.Digest("app:1"), "")
	w.signed("originals: true", "platforms: [amd64]", "images: {source: '${UP}/app:1', originals: false}")
	w.publish().ok()
}

func TestAnOriginalCrossesTheGap(t *testing.T) {
	g := gap{newWorld(t), newSerialWorld(t)}
	g.site.up = g.up
	for _, side := range []*world{g.world, g.site} {
		side.signed("originals: true", "images: ${UP}/app:1")
	}
	first := g.pushFaulty("1").Digest
	g.publish().ok()
	g.export("january.tar", "", 0).ok()
	second := g.pushFaulty("2").Digest
	g.publish().ok()
	g.export("february.tar", "january.tar", 0).ok()

	g.lacks(g.carry("january.tar").ok().String(), "does not list")
	g.carry("february.tar").ok()
	g.site.keepsOriginal(g.site.mirror, "app:1-original", second)
	g.site.keepsOriginal(g.site.mirror, originalHistoryOf(first), first)
	g.site.verify().ok()
	s := Must(g.tryServe(pipeline.ServeOptions{ArchiveKey: "cosign.pub"}, "january.tar", "february.tar"))
	equal(g.world, "the original that is served", s.Pull("app:1-original").Digest, second)
}

// TestOriginalsThroughRandomHistories holds each mirror to the lock after every step, with the garbage collected.
func TestOriginalsThroughRandomHistories(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(seed, 1))
			way := waysOfDeleting[seed%uint64(len(waysOfDeleting))]
			w.mirror.SetHook(way.hook(w.mirror))
			replica := fake.NewRegistry(t)
			history, originals := random.IntN(3), true
			configure := func(images string) {
				w.signed("replicas: "+replica.Host, fmt.Sprint("history: ", history), fmt.Sprint("originals: ", originals), images)
			}
			configure("images: ${UP}/app:1")
			w.pushFaulty("0")
			w.publish().ok()
			for range 16 {
				switch step := random.IntN(8); step {
				case 0, 1, 2:
					w.pushFaulty(fmt.Sprint(random.IntN(5)))
				case 3:
					w.up.Push("app:1", TinyList(fmt.Sprint(random.IntN(3)), amd64, arm64))
				case 4:
					w.rollBack(pipeline.RollbackOptions{Undo: random.IntN(3) == 0})
				case 5:
					originals = !originals
					configure("images: ${UP}/app:1")
				default:
					w.lacks(w.prune().String(), "report this bug")
				}
				if random.IntN(3) == 0 {
					replica.SetHook(isDown)
					w.publish()
					replica.SetHook(nil)
					w.holdsTheLocksOriginals(w.mirror)
					continue
				}
				w.publish().ok()
				w.holdsTheLocksOriginals(w.mirror)
				w.holdsTheLocksOriginals(replica)
				w.noWrites(w.publish)
			}
			w.publish().ok()
			w.verify().ok()
			w.up.Push("other:1", TinyList("other", amd64))
			configure("images: ${UP}/other:1")
			w.publish().ok()
			w.prune().ok()
			for _, mirror := range []*fake.Registry{w.mirror, replica} {
				// The collector has taken released digests before a prune could, and only those say what was under them.
				left := filter.Without(strings.Fields(tagsOf(mirror, "app")), digesttag.Is)
				equal(w, "the tags that are left", fmt.Sprint(left), "[]")
			}
		})
	}
}

func (w *world) holdsTheLocksOriginals(mirror *fake.Registry) {
	w.Helper()
	timeline := Must(lock.Load(w.options.Lock)).Names["app:1"]
	current := slices.IndexFunc(timeline.Timeline(), func(e lock.Entry) bool { return e.Digest == timeline.Digest })
	for at, entry := range timeline.Timeline() {
		w.survivesSigned(mirror, "app", entry.Digest)
		switch {
		case entry.Original && at == current:
			w.keepsOriginal(mirror, "app:1-original", entry.SourceDigest)
		case entry.Original:
			w.keepsOriginal(mirror, originalHistoryOf(entry.SourceDigest), entry.SourceDigest)
		}
	}
}

func TestOriginalsThatBecomeOneDigestHaveAHistoryToo(t *testing.T) {
	w := newWorld(t)
	w.signed("originals: true", "history: 2", "platforms: [amd64]", "images: ${UP}/app:1")
	var originals []digest.Digest
	for release := range 4 {
		list := List(TinyImage(amd64, "same").Build(), TinyImage(arm64, fmt.Sprint(release)).Build())
		originals = append(originals, w.up.Push("app:1", list).Digest)
		w.publish().ok()
	}
	w.prune().ok()
	equal(w, "the oldest", w.mirror.Digest("app:"+originals[0].String()), "")
	w.keepsOriginal(w.mirror, originalHistoryOf(originals[1]), originals[1])
	w.keepsOriginal(w.mirror, originalHistoryOf(originals[2]), originals[2])
	w.verify().ok()
	w.noWrites(w.recheck)
}

func TestAnOriginalThatWasOnceSignedIsTold(t *testing.T) {
	w := newWorld(t)
	w.pushFaulty("1")
	w.signed("images: {source: '${UP}/app:1', strategy: copy}")
	w.publish()
	w.signed("originals: true", "images: ${UP}/app:1")
	w.has(w.publish().ok().String(), "keeps the mirror's signature")
	w.pushFaulty("2")
	w.lacks(w.publish().ok().String(), "keeps the mirror's signature")
}

func TestAPruneRemembersWhatAMirrorThatIsBehindStillServes(t *testing.T) {
	w := newWorld(t)
	replica := fake.NewRegistry(t)
	publish := func(release, originals string) outcome {
		w.signed("replicas: "+replica.Host, "history: 1", "originals: "+originals, "images: ${UP}/app:1")
		w.pushFaulty(release)
		return w.publish()
	}
	publish("1", "true").ok()
	publish("1", "false").ok()
	publish("2", "false").ok()
	replica.SetHook(isDown)
	publish("2", "true")
	replica.SetHook(nil)
	w.prune().ok()

	w.publish().ok()
	w.prune().ok()
	equal(w, "the replica's tags", tagsOf(replica, "app"), tagsOf(w.mirror, "app"))
	equal(w, "what awaits a prune", len(Must(lock.Load(w.options.Lock)).Names["app:1"].Expired), 0)
}
