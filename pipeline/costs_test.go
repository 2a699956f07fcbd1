package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

// countingKeys is a keyring of one key, which counts its checks.
type countingKeys struct {
	fake.Signer
	checks atomic.Int64
}

func (k *countingKeys) Signers(context.Context, config.Signing, *http.Client) ([]pipeline.Signer, error) {
	return []pipeline.Signer{k}, nil
}

func (k *countingKeys) Verifier(context.Context, config.Trust) (pipeline.Verifier, error) {
	return k, nil
}

func (k *countingKeys) Verify(ctx context.Context, subject digest.Digest, layer ocispec.Descriptor) ([]byte, error) {
	k.checks.Add(1)
	return k.Signer.Verify(ctx, subject, layer)
}

func matching(requests []string, pattern string) (count int) {
	matcher := regexp.MustCompile(pattern)
	for _, request := range requests {
		if matcher.MatchString(request) {
			count++
		}
	}
	return count
}

func (w *world) atMost(what string, got, limit int) {
	w.Helper()
	if got > limit {
		w.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

// pushTags gives app the tags 0 to count-1, all on one digest, and returns their entry for images.yaml.
func (w *world) pushTags(count int, image Manifest) string {
	var tags []string
	for i := range count {
		tags = append(tags, fmt.Sprint(i))
		w.up.Push(fmt.Sprint("app:", i), image)
	}
	return "images: {source: '${UP}/app', tags: [" + strings.Join(tags, ",") + "]}"
}

func TestVerifyingAHundredTagsOfOneDigestReadsItOnce(t *testing.T) {
	w := newWorld(t)
	const tags, manifests = 100, 3
	w.signed(w.pushTags(tags, TinyList("a", amd64, arm64)))
	w.publish().ok()
	keys := &countingKeys{Signer: "cosign"}
	w.options.Keyring = keys
	w.mirror.Requests()
	w.verify().ok()
	requests := w.mirror.Requests()
	// Each tag is looked up, and has a signature's blob on each manifest.
	w.atMost("requests", len(requests), tags*(1+manifests)+50)
	equal(w, "reads of a .sig", matching(requests, `\.sig$`), manifests)
	equal(w, "signature checks", keys.checks.Load(), tags*manifests)
}

func TestASharedSignatureIsReadAndWrittenOnceForAllItsTags(t *testing.T) {
	w := newWorld(t)
	const tags, manifests = 20, 3
	replica, keys := fake.NewRegistry(t), &countingKeys{Signer: "cosign"}
	w.variables["REPLICA"], w.options.Keyring, w.options.Jobs = replica.Host, keys, 2
	step := func(name string, command func() outcome, on *fake.Registry, writes int) {
		t.Helper()
		on.Requests()
		keys.checks.Store(0)
		command().ok()
		requests := on.Requests()
		equal(w, name+": writes of a .sig", matching(requests, `^PUT .*\.sig$`), writes)
		w.atMost(name+": reads of a .sig", matching(requests, `^GET .*\.sig$`), 2*manifests)
		w.atMost(name+": signature checks", int(keys.checks.Load()), 6*tags*manifests)
	}
	images := w.pushTags(tags, TinyList("a", amd64, arm64))
	w.signed(images)
	step("publish", w.publish, w.mirror, manifests)
	step("publish again", w.publish, w.mirror, 0)
	step("recheck", w.recheck, w.mirror, 0)

	w.pushTags(tags, TinyList("b", amd64, arm64))
	step("moving the tags", w.publish, w.mirror, manifests)
	w.signed("replicas: ['${REPLICA}']", images)
	step("a new replica, with its history", w.publish, replica, 2*manifests)
	step("recheck of the replica", w.recheck, replica, 0)
	w.verify().ok()
}

func TestANewRepositoryIsAskedOnlyAboutLargeBlobs(t *testing.T) {
	w := newWorld(t)
	noise := Noise(0, 200<<10)
	large := TinyImage(arm64, "a")
	large.Layers = append(large.Layers, Layer(Data("noise", noise)))
	w.up.Push("app:1", List(TinyImage(amd64, "a").Build(), large.Build()))
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	equal(w, "blobs that were asked about", matching(w.mirror.Requests(), "^HEAD .*/blobs/"), 1)

	// The lock knows the repository now, and so would a tag without the lock.
	w.up.Push("app:2", w.up.Pull("app:1"))
	w.config("images: ['${UP}/app:1', '${UP}/app:2']")
	w.publish().ok()
	equal(w, "uploads for a second tag", matching(w.mirror.Requests(), "/blobs/uploads/"), 0)
	w.options.Lock = ""
	w.noWrites(w.publish)
}

func TestAFirstPublishThatFailedSendsNoBlobTwice(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.config("images: ${UP}/app:1")
	w.mirror.SetHook(fake.On("^PUT .*/manifests/1$", fake.Status(http.StatusBadRequest)))
	w.publish()
	w.mirror.SetHook(nil)
	w.mirror.Requests()
	w.publish().ok()
	equal(w, "writes but the tag's", matching(w.mirror.Requests(), "^PUT "), 1)
}

func TestAFirstPublishNeedsNoMounts(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusForbidden, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			w := newWorld(t)
			lines := []string{"images:"}
			for i := range 30 {
				name := fmt.Sprintf("app%d:%d", i%10, i)
				w.up.Push(name, TinyList(name, amd64, arm64))
				lines = append(lines, "- ${UP}/"+name)
			}
			w.config(lines...)
			w.mirror.SetHook(fake.On("^POST .*mount=", fake.Status(status)))
			w.publish().ok()
			w.verify().ok()
		})
	}
}

func TestWhatSigningANewManifestCosts(t *testing.T) {
	const manifests, each = 4, 8
	for name, c := range map[string]struct {
		tags                           []string
		probesForReferrers, earlyLooks int
	}{
		"in a batch": {[]string{"1", "2"}, 1, 2},
		// To spare round trips, no manifest waits for another's probe, or with its look for the tree.
		"alone": {[]string{"1"}, manifests, manifests},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for _, tag := range c.tags {
				w.up.Push("app:"+tag, TinyList(tag, amd64, arm64, s390x))
			}
			images := "images: {source: '${UP}/app', tags: [" + strings.Join(c.tags, ",") + "]}"
			w.config(images)
			w.publish().ok()
			unsigned, other := len(w.mirror.Requests()), fake.NewRegistry(t)
			w.variables["MIRROR"], w.options.Lock = other.Host, ""
			w.signed(images)
			w.publish().ok()
			// A signed index is also pushed by its digest, and an early look before a signature may be repeated.
			signing := len(c.tags)*(each*manifests+1) + c.probesForReferrers + c.earlyLooks
			w.atMost("requests", len(other.Requests()), unsigned+signing)
		})
	}
}

func TestAnUnchangedRunWithNoLockAsksOnceAboutWhatAttachmentsShare(t *testing.T) {
	w := newWorld(t)
	east := w.withReplica()
	w.config(oneReplica, "history: 1", "images: ['${UP}/app:1', '${UP}/bad:1']")
	for _, release := range []string{"a", "b"} {
		wrong := TinyImage(arm64, release)
		wrong.Config = amd64
		w.up.Push("bad:1", List(TinyImage(amd64, release).Build(), wrong.Build()))
		index := w.up.Push("app:1", TinyList(release, amd64, arm64))
		w.pushAttachment(index.Digest, ".sig")
		w.pushAttachment(index.Digest, ".att")
		w.publish().ok()
	}
	w.options.Lock = ""
	for _, registry := range []*fake.Registry{w.up, w.mirror, east} {
		registry.Requests()
	}
	equal(w, "a change", w.publish().ok().Changed, false)
	equal(w, "requests to upstream", len(w.up.Requests()), 32)
	equal(w, "requests to the mirror", len(w.mirror.Requests()), 39)
	// The replica's plan waits for none of its early questions about blobs, so one may never be sent.
	w.atMost("requests to the replica", len(east.Requests()), 7)
}

func TestARecheckLooksOnceForTheConfigThatTheAttachmentsOfManyTagsShare(t *testing.T) {
	for _, suffix := range []string{".sig", ".att"} {
		t.Run(suffix, func(t *testing.T) {
			w := newWorld(t)
			const tags = 3
			for i := range tags {
				w.pushAttachment(w.up.Push(fmt.Sprint("app:", i), TinyList(fmt.Sprint(i), amd64)).Digest, suffix)
			}
			w.config("images: {source: '${UP}/app', tags: [0, 1, 2]}")
			w.publish().ok()
			w.mirror.Requests()
			w.recheck().ok()
			// Each tag also looks for it as a part of its source, which is read through the mirror.
			w.atMost("requests", matching(w.mirror.Requests(), digest.FromString("{}").String()), tags+1)
		})
	}
}

// hangAfterAByte answers, so that the upload begins and then has nothing to send.
func hangAfterAByte(arrived func()) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = w.Write([]byte{0x1f})
		Check(http.NewResponseController(w).Flush())
		arrived()
		<-r.Context().Done()
	}
}

// The hung host's layers never come and never time out, so the test ends only if the healthy image passes them.
func TestAHostWhoseLayersHangHoldsUpNoOther(t *testing.T) {
	for name, signing := range map[string]string{"unsigned": "", "signed": "signing: {key: cosign.key}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			hung, shared := fake.NewRegistry(t), Layer(Data("base", []byte("shared")))
			w.variables["HUNG"], w.options.Jobs, w.options.StallTimeout = hung.Host, 2, time.Hour
			withBase := func(release string) Manifest {
				image := TinyImage(amd64, release)
				image.Layers = append(image.Layers, shared)
				return image.Build()
			}
			var layers []string
			for i := range 4 {
				for _, layer := range hung.Push(fmt.Sprint("app:", i), withBase(fmt.Sprint(i))).Blobs[1:] {
					layers = append(layers, layer.Digest.String())
				}
			}
			hanging := make(chan struct{})
			hung.SetHook(fake.On("^GET .*("+strings.Join(layers, "|")+")",
				hangAfterAByte(sync.OnceFunc(func() { close(hanging) }))))
			w.up.SetHook(func(rw http.ResponseWriter, r *http.Request, registry http.Handler) {
				<-hanging
				registry.ServeHTTP(rw, r)
			})
			healthy := w.up.Push("app:healthy", withBase("healthy"))
			w.config(signing, "registries: {host: '${MIRROR}', concurrency: 1}",
				"images: [{source: '${HUNG}/app', tags: [0, 1, 2, 3]}, '${UP}/app:healthy']")

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			w.options.Events = func(e pipeline.Event) {
				if e.Kind == pipeline.Finished && strings.HasSuffix(e.Image, ":healthy") {
					stop()
				}
			}
			_, _ = pipeline.Publish(ctx, w.load(), w.options, pipeline.PublishOptions{})
			equal(w, "the healthy image", w.mirror.Digest("app:healthy"), healthy.Digest)
		})
	}
}
