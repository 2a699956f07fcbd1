package pipeline_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline"
)

// The hooks in this file stand in for hosted registries, which cannot be had. The store's own tests have the habits
// that concern a single request.

func requestsWith(requests []string, start, part string) (n int) {
	for _, request := range requests {
		if strings.HasPrefix(request, start) && strings.Contains(request, part) {
			n++
		}
	}
	return n
}

func (o outcome) imageNotes() string { return strings.Join(o.Images[0].Notes, "\n") }

// pushAttachment hangs a manifest on upstream's app under a digest tag.
func (w *world) pushAttachment(subject digest.Digest, suffix string) (name string, m Manifest) {
	name = "app:sha256-" + subject.Encoded() + suffix
	return name, w.up.Push(name, attachmentNamed(name))
}

// giveUpstreamReferrers replaces upstream with an empty registry that has the referrers API.
func (w *world) giveUpstreamReferrers() {
	w.up = fake.NewRegistryWithReferrers(w.T)
	w.variables["UP"] = w.up.Host
}

// attachmentNamed has one layer, which holds the name.
func attachmentNamed(name string) Manifest {
	layer := NewBlob("application/vnd.dev.cosign.simplesigning.v1+json", []byte(name))
	config := NewBlob(ocispec.MediaTypeImageConfig, []byte("{}"))
	return Artifact(ocispec.Manifest{MediaType: ocispec.MediaTypeImageManifest}, config, layer)
}

// registry.k8s.io serves .sig and .att by tag, and lists them in one region only:
// kubernetes-sigs/promo-tools#1829 and #1949.
func TestRegistryK8sIoDoesNotListItsSignatures(t *testing.T) {
	w := newWorld(t)
	index := w.up.Push("app:1", TinyList("1", amd64, arm64))
	signature, signed := w.pushAttachment(index.Digest, ".sig")
	attestation, attested := w.pushAttachment(index.Children[1].Digest, ".att")
	broken, lost := w.pushAttachment(index.Children[0].Digest, ".sig")
	w.up.Delete("app/blobs/" + lost.Blobs[1].Digest.String())
	w.up.SetHook(fake.On("/tags/list", func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = response.Write([]byte(`{"tags":["1"]}`))
	}))
	w.config("images: ${UP}/app:1")
	w.has(w.publish().ok().imageNotes(),
		strings.TrimPrefix(broken, "app:")+" is not carried, because its blobs are gone")
	equal(w, "the signature", w.mirror.Pull(signature).Digest, signed.Digest)
	equal(w, "the attestation", w.mirror.Pull(attestation).Digest, attested.Digest)
	equal(w, "the broken signature", w.mirror.Digest(broken), "")
}

// Quay and ECR Public list 100 tags a page, and have repositories of 200,000 tags.
func TestQuaysTagsAreListedOnlyForASelector(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", amd64, arm64))
	w.signed("images: ${UP}/app:1")
	w.plan().ok()
	w.publish().ok()
	w.recheck().ok()
	w.verify().ok()
	call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("mirror.tar")}).ok()
	equal(w, "listings", requestsWith(append(w.up.Requests(), w.mirror.Requests()...), "GET", "/tags/list"), 0)
}

func TestASourceThatRefusesWhatIsMissingIsListedOnce(t *testing.T) {
	w := newWorld(t)
	signature, signed := w.pushAttachment(w.up.Push("app:1", TinyList("1", amd64, arm64)).Digest, ".sig")
	w.up.SetHook(forbidMissing)
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	equal(w, "the signature", w.mirror.Digest(signature), signed.Digest)
	equal(w, "listings", requestsWith(w.up.Requests(), "GET", "/tags/list"), 1)
}

func forbidMissing(response http.ResponseWriter, r *http.Request, registry http.Handler) {
	probe := httptest.NewRecorder()
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		registry.ServeHTTP(probe, r)
	}
	if probe.Code == http.StatusNotFound {
		response.WriteHeader(http.StatusForbidden)
		return
	}
	registry.ServeHTTP(response, r)
}

// ECR Public answers a blob HEAD with 401 (aws/containers-roadmap#2671), and Harbor's proxy cache with 404
// (goharbor/harbor#22609). An attestation's blobs are only looked for, so each image that had one failed.
func TestAnImageWithAttestationsWhereBlobHeadsFail(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusNotFound} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			w := newWorld(t)
			image := TinyImage(amd64, "1").Build()
			source := w.up.Push("app:1", List(image, buildAttestation(image)))
			w.up.SetHook(fake.On("^HEAD .*/blobs/", fake.Status(status)))
			w.config("images: ${UP}/app:1")
			w.publish().is(pipeline.Healthy)
			equal(w, "digest", w.mirror.Pull("app:1").Digest, source.Digest)
		})
	}
}

func buildAttestation(subject Manifest) Manifest {
	attestation := Artifact(ocispec.Manifest{MediaType: ocispec.MediaTypeImageManifest},
		NewBlob(ocispec.MediaTypeImageConfig, []byte("{}")),
		NewBlob("application/vnd.in-toto+json", []byte(subject.Digest))).As("unknown/unknown")
	attestation.Annotations = map[string]string{
		"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": subject.Digest.String(),
	}
	return attestation
}

// Quay answers 401 about a repository that has not been made, however good the token.
func TestQuayRefusesARepositoryThatIsNotMadeYet(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyList("1", amd64, arm64))
	var made atomic.Bool
	w.mirror.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodPost {
			made.Store(true)
		}
		switch {
		case r.URL.Path == "/token":
			_, _ = response.Write([]byte(`{"token":"good-token"}`))
		case r.Header.Get("Authorization") == "" || !made.Load():
			response.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
			response.WriteHeader(http.StatusUnauthorized)
		default:
			registry.ServeHTTP(response, r)
		}
	})
	w.signed("images: {source: '${UP}/app:1', overwrite: false}")
	planned := w.noWrites(w.plan).ok()
	w.has(planned.imageNotes(), "refuses to say", "taken to be missing")
	equal(w, "state", planned.Images[0].Names[0].State, pipeline.Created)
	w.verify().is(pipeline.Failed)

	w.publish().ok()
	equal(w, "digest", w.mirror.Pull("app:1").Digest, source.Digest)
	w.lacks(w.noWrites(w.plan).ok().imageNotes()+w.read("images.lock"), "refuses to say")
}

func TestOverwriteFalseHoldsOnAMirrorThatRefusesReads(t *testing.T) {
	w := newWorld(t)
	before := w.mirror.Push("app:1", TinyList("old", amd64))
	w.up.Push("app:1", TinyList("new", amd64))
	w.mirror.SetHook(fake.On("^(GET|HEAD) /v2/app/", fake.Status(http.StatusForbidden)))
	w.config("images: {source: '${UP}/app:1', overwrite: false}")
	w.has(w.publish().is(pipeline.Failed).Images[0].Error, "403", "may read it")
	equal(w, "the tag", w.mirror.Digest("app:1"), before.Digest)
}

func TestSignaturesThatCannotBeReadAreNotReplaced(t *testing.T) {
	for _, refused := range []string{"/v2/app/", "/v2/app/blobs/sha256"} {
		t.Run(refused, func(t *testing.T) {
			w := newWorld(t)
			signatures := "app:sha256-" + w.up.Push("app:1", TinyImage(amd64, "1").Build()).Digest.Encoded() + ".sig"
			w.signed("images: ${UP}/app:1")
			w.publish().ok()
			before := w.mirror.Digest(signatures)
			w.mirror.SetHook(fake.On("^(GET|HEAD) "+refused, fake.Status(http.StatusForbidden)))
			w.signed("images: {source: '${UP}/app:1', names: 'app:2'}")
			w.recheck().is(pipeline.Failed)
			equal(w, "the signatures", w.mirror.Digest(signatures), before)
		})
	}
}

func TestAFirstSignedPublishToAMirrorThatRefusesWhatIsMissing(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", amd64, arm64))
	w.mirror.SetHook(forbidMissing)
	w.signed("images: {source: '${UP}/app:1', overwrite: false}")
	w.publish().ok()
	w.verify().ok()
}

// Docker Hub counts each manifest GET as a pull, and no HEAD.
func TestDockerHubIsAskedForNothingThatTheMirrorHolds(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("library/app:1", TinyList("1", amd64, arm64, s390x))
	w.up.Push("library/app:latest", source)
	w.options.Lock, w.options.CacheDir = "", ""
	hub := "registries: {host: docker.io, pull-from: '${UP}'}"
	w.signed(hub, "images: docker.io/library/app:1")
	w.publish().ok()
	for _, tag := range []string{"1", "latest"} {
		w.up.Requests()
		w.signed(hub, "images: docker.io/library/app:"+tag)
		w.publish().is(pipeline.Healthy)
		requests := w.up.Requests()
		equal(w, "pulls", requestsWith(requests, "GET", "/manifests/"), 0)
		equal(w, "downloads", requestsWith(requests, "GET", "/blobs/"), 0)
	}
}

// flippingABit damages the body of the registry's answer.
func flippingABit(response http.ResponseWriter, r *http.Request, registry http.Handler) {
	answer := httptest.NewRecorder()
	registry.ServeHTTP(answer, r)
	body := answer.Body.Bytes()
	body[len(body)/2] ^= 1
	_, _ = response.Write(body)
}

func TestTheSourceServesWhatTheMirrorHasWrong(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyList("1", amd64))
	w.options.Lock, w.options.CacheDir = "", ""
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	w.mirror.SetHook(fake.On("^GET .*/blobs/", flippingABit))
	w.config("images: {source: '${UP}/app:1', names: [app, other]}")
	w.publish().is(pipeline.Healthy)
	equal(w, "digest", w.mirror.Pull("other:1").Digest, source.Digest)
}

func TestALayerThatIsDamagedOnItsWayIsFetchedAgain(t *testing.T) {
	w := newWorld(t)
	source := w.up.Push("app:1", TinyImage(amd64, "1").Build())
	layer := "^GET .*/blobs/" + source.Blobs[1].Digest.String()
	w.config("images: ${UP}/app:1")
	w.up.SetHook(fake.On(layer, flippingABit))
	w.has(w.publish().is(pipeline.Failed).Images[0].Error, "is corrupt")
	w.up.SetHook(fake.On(layer, fake.First(1, flippingABit)))
	w.publish().is(pipeline.Healthy)
	w.mirror.SetHook(fake.On(layer, fake.First(1, flippingABit)))
	w.verify().is(pipeline.Healthy)
	w.mirror.SetHook(fake.On(layer, fake.First(1, flippingABit)))
	// An export has written the blob's start by then, so it can only put the blame in the right place.
	w.has(fmt.Sprint(call(w, pipeline.Export, pipeline.ExportOptions{To: w.path("m.tar")}).err), "damaged on its way")
}

func TestAProxysWebPageIsAFailureAndNoFinding(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	page := func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = response.Write([]byte("<html><body>Please sign in</body></html>"))
	}
	for _, requests := range []string{"", "^GET .*/manifests/", "^GET .*/blobs/"} {
		w.mirror.SetHook(fake.On(requests, page))
		w.has(w.verify().is(pipeline.Failed).Images[0].Error, "a web page")
	}
}

func TestOnePageOfTagsAnswersForAllImagesUnlessItMayHideSome(t *testing.T) {
	const images = 6
	page := func(link string) rig.Hook {
		return func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
			response.Header().Set("Link", link)
			_, _ = response.Write([]byte(`{"tags":["0","1","2","3","4","5"]}`))
		}
	}
	redirect := func(response http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(response, r, "/v2/elsewhere/tags/list", http.StatusTemporaryRedirect)
	}
	for name, c := range map[string]struct {
		list rig.Hook
		// signsRoot is false where only the platform has an attachment, so that no look at the root can tell.
		signsRoot bool
	}{
		"a whole list":          {nil, false},
		"a list that hides":     {page(""), true},
		"the first of many":     {page(`</v2/app/tags/list?last=5>; rel="next"`), false},
		"a list that is denied": {fake.Status(http.StatusForbidden), false},
		"a list that fails":     {fake.Status(http.StatusBadGateway), false},
		"another place's list":  {fake.Chain(fake.On("/app/", redirect), fake.On("/elsewhere/", page(""))), false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var attached []string
			for i := range images {
				index := w.up.Push(fmt.Sprint("app:", i), TinyList(fmt.Sprint(i), amd64, arm64))
				if i%2 == 0 {
					continue
				}
				tag, _ := w.pushAttachment(index.Children[1].Digest, ".att")
				attached = append(attached, tag)
				if c.signsRoot {
					tag, _ = w.pushAttachment(index.Digest, ".sig")
					attached = append(attached, tag)
				}
			}
			if c.list != nil {
				w.up.SetHook(fake.On("/tags/list", c.list))
			}
			if c.signsRoot {
				w.options.Jobs = 1 // so that the first image, which has no attachment, cannot tell
			}
			w.config("images: {source: '${UP}/app', tags: [0, 1, 2, 3, 4, 5]}")
			w.publish().ok()
			requests := w.up.Requests()
			equal(w, "pages", requestsWith(requests, "GET", "/app/tags/list"), 1)
			const ofTheFirst = 3 * 4
			if asked := requestsWith(requests, "HEAD", "/sha256-"); c.list == nil && asked > ofTheFirst+images+len(attached) {
				t.Errorf("%d tags were asked for by name", asked)
			}
			for _, tag := range attached {
				equal(w, tag, w.mirror.Digest(tag), w.up.Digest(tag))
			}
		})
	}
}

func TestAListThatIsSeenTooLateToHideTagsIsToldOf(t *testing.T) {
	w := newWorld(t)
	w.options.Jobs = 1
	w.up.Push("app:0", TinyList("0", amd64))
	missed, attached := w.pushAttachment(w.up.Push("app:1", TinyList("1", amd64)).Children[0].Digest, ".att")
	w.pushAttachment(w.up.Push("app:2", TinyList("2", amd64)).Digest, ".sig")
	w.up.SetHook(fake.On("/tags/list", func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
		_, _ = response.Write([]byte(`{"tags":["0","1","2"]}`))
	}))
	w.config("images: {source: '${UP}/app', tags: [0, 1, 2]}")
	w.has(w.publish().ok().String(), "leaves attachments out of its tag lists")
	w.lacks(w.recheck().ok().String(), "leaves attachments out")
	equal(w, "the attestation", w.mirror.Digest(missed), attached.Digest)
}

func TestAnAttachmentThatOnlyAFailedEndpointHasIsToldOf(t *testing.T) {
	w := newWorld(t)
	cache := fake.NewRegistry(t)
	w.variables["CACHE"] = cache.Host
	cache.Push("app:1", TinyList("1", amd64))
	missed, attached := w.pushAttachment(w.up.Push("app:1", TinyList("1", amd64)).Digest, ".sig")
	w.up.SetHook(func(response http.ResponseWriter, _ *http.Request, _ http.Handler) {
		response.WriteHeader(http.StatusNotImplemented)
	})
	w.config("registries: {host: r.example, pull-from: ['${CACHE}', '${UP}']}", "images: r.example/app:1")
	w.has(w.publish().ok().String(), "pull-from of r.example failed")
	w.up.SetHook(nil)
	w.lacks(w.recheck().ok().String(), "pull-from")
	equal(w, "the signature", w.mirror.Digest(missed), attached.Digest)
}

func TestACacheThatIsDownIsPassedOverForAnUpstreamWithoutReferrers(t *testing.T) {
	w := newWorld(t)
	listed := listReferrer(w.up, w.up.Push("app:1", TinyList("a", amd64)), "application/spdx+json", "the SBOM")
	cache := fake.NewRegistry(t)
	w.variables["CACHE"] = cache.Host
	cache.Close()
	w.config("registries: {host: r.example, pull-from: ['${CACHE}', '${UP}']}", "images: r.example/app:1")
	w.has(w.publish().ok().String(), "pull-from of r.example failed")
	equal(w, "the SBOM is listed", w.mirror.Contents("app").Reached()[listed.Digest], true)
}

func TestOneRefusedListOfReferrersIsNotTakenForAnEmptyOne(t *testing.T) {
	w := newWorld(t)
	w.giveUpstreamReferrers()
	child := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0]
	sbom := referrerOf(child, "application/spdx+json", NewBlob("application/spdx+json", []byte("{ }")))
	w.up.Push("app:"+sbom.Digest.String(), sbom)
	w.config("images: ${UP}/app:1")
	w.up.SetHook(fake.On("/referrers/"+child.Digest.String(), fake.Status(http.StatusForbidden)))
	w.has(w.publish().is(pipeline.Failed).String(), "refuses those of "+child.Digest.String(), "403", "attachments: false")
	w.up.SetHook(nil)
	w.publish().ok()
	equal(w, "the referrer is carried", w.mirror.Contents("app").Manifests[sbom.Digest] != nil, true)
}

func TestTheReferrersOfAManifestThatIsGoneMayBeRefused(t *testing.T) {
	w := newWorld(t)
	w.giveUpstreamReferrers()
	gone := w.up.Push("app:1", TinyList("a", amd64, arm64)).Children[0].Digest.String()
	w.config("platforms: [linux/arm64]", "images: ${UP}/app:1")
	w.up.SetHook(fake.Chain(
		fake.On("/manifests/"+gone, fake.Status(http.StatusForbidden)),
		fake.On("/referrers/", fake.After(1, fake.On(gone, fake.Status(http.StatusForbidden)))),
	))
	w.publish().ok()
}
