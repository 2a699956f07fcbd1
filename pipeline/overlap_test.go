package pipeline_test

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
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

// This file has what a new image's signing does while its manifests go up, and what it must still wait for.

// watchedKeyring calls signed for each signature that it makes.
type watchedKeyring struct {
	keyring
	signed func()
}

func (k watchedKeyring) Signers(_ context.Context, s config.Signing, _ *http.Client) ([]pipeline.Signer, error) {
	return []pipeline.Signer{watchedSigner{keyNamed(s.Key), k.signed}}, nil
}

type watchedSigner struct {
	fake.Signer
	signed func()
}

func (s watchedSigner) Sign(ctx context.Context, mediaType string, payload []byte) (ocispec.Descriptor, error) {
	s.signed()
	return s.Signer.Sign(ctx, mediaType, payload)
}

// pushMislabelled gives app:1 a child that keeps its digest, with upstream's attachments, and one that is relabelled.
func (w *world) pushMislabelled() {
	wrong := TinyImage(arm64, "a")
	wrong.Config = amd64
	index := w.up.Push("app:1", List(TinyImage(amd64, "a").Build(), wrong.Build()))
	for _, suffix := range []string{".sig", ".att", ".sbom"} {
		w.pushAttachment(index.Children[0].Digest, suffix)
	}
}

func TestSignaturesAreMadeWhileTheManifestsGoUpAndAttachedInOrder(t *testing.T) {
	w := newWorld(t)
	w.pushMislabelled()
	w.signed("images: ${UP}/app:1")
	manifests := w.newGate()
	w.options.Keyring = watchedKeyring{signed: manifests.open}
	w.mirror.SetHook(fake.On("^PUT .*/manifests/sha256:", manifests.hold))
	w.publish().ok()

	root := w.mirror.Digest("app:1")
	ranks := []string{
		"/sha256:", root.String() + "$", `/sha256-`, root.Encoded() + `\.sig$`, "/1$",
	}
	var order []int
	for _, write := range w.mirror.Writes() {
		for rank, pattern := range slices.Backward(ranks) {
			if strings.Contains(write, "/manifests/") && regexp.MustCompile(pattern).MatchString(write) {
				order = append(order, rank)
				break
			}
		}
	}
	if !slices.IsSorted(order) || len(slices.Compact(slices.Clone(order))) != len(ranks) {
		t.Errorf("want children, root, attachments, the root's signature and the tag: got %v", order)
	}
	w.verify().ok()
}

func TestNothingIsAttachedToATreeWhoseRootIsRefused(t *testing.T) {
	for _, formats := range []string{"sig", "bundle"} {
		t.Run(formats, func(t *testing.T) {
			w := newWorld(t)
			w.pushMislabelled()
			w.config("signing: {key: cosign.key, formats: ["+formats+"]}", "images: ${UP}/app:1")
			const children = 2
			w.mirror.SetHook(fake.On("^PUT .*/manifests/", fake.After(children, fake.Status(http.StatusBadRequest))))
			w.lacks(w.publish().is(pipeline.Failed).String(), "storing signatures")
			equal(w, "writes of manifests", matching(w.mirror.Writes(), "/manifests/"), children+1)
		})
	}
}

func TestNothingIsSignedBeforeItsBlobsAreThere(t *testing.T) {
	w := newWorld(t)
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.signed("images: ${UP}/app:1")
	w.options.Keyring = watchedKeyring{signed: func() { t.Error("a signature was made") }}
	layer := index.Children[1].Blobs[1].Digest
	w.mirror.SetHook(fake.On("^PUT .*"+layer.Encoded(), fake.Status(http.StatusBadRequest)))
	w.publish().is(pipeline.Failed)
}

func TestTheRootIsNotSignedIfAChildsSignatureIsNotKept(t *testing.T) {
	w := newWorld(t)
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.signed("images: ${UP}/app:1")
	w.mirror.SetHook(fake.On("^PUT .*"+index.Children[0].Digest.Encoded()+`\.sig`, fake.Status(http.StatusCreated)))
	w.has(w.publish().is(pipeline.Failed).String(), "does not keep")
	equal(w, "the root's signature", w.mirror.Digest(signatureOf("app", index.Digest)), "")
	equal(w, "the tag", w.mirror.Digest("app:1"), "")
}

func TestARootThatANameHoldsIsNotSignedIfAChildsSignatureIsNotKept(t *testing.T) {
	for _, lostConfigs := range []int{0, 1, 2} {
		t.Run(fmt.Sprint(lostConfigs, " configs lost"), func(t *testing.T) {
			w := newWorld(t)
			index := w.up.Push("app:1", TinyList("a", amd64, arm64))
			w.config("images: ${UP}/app:1")
			w.publish().ok()
			for _, child := range index.Children[:lostConfigs] {
				w.mirror.Delete("app/blobs/" + child.Blobs[0].Digest.String())
			}
			w.signed("images: ${UP}/app:1")
			childsSignature := "^PUT .*" + index.Children[0].Digest.Encoded() + `\.sig`
			w.mirror.SetHook(fake.On(childsSignature, fake.Status(http.StatusCreated)))
			w.has(w.publish().is(pipeline.Failed).String(), "does not keep")
			equal(w, "the root's signature", w.mirror.Digest(signatureOf("app", index.Digest)), "")
		})
	}
}

// A release that cannot be signed may be published without, and signed later.
func TestAHalfSignedTreeIsNotTrustedOnceAnUnsignedRunHasTaggedIt(t *testing.T) {
	w := newWorld(t)
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.signed("images: ${UP}/app:1")
	w.publishRefused(w.mirror, index.Children[0].Digest.Encoded()+`\.sig`)
	w.config("images: ${UP}/app:1")
	w.publish().ok()
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	w.verify().ok()
}

// listsOnlyWhatItHas refuses to list the referrers of a manifest that is not there.
func listsOnlyWhatItHas(mirror *fake.Registry, refused func()) rig.Hook {
	return fake.On("/referrers/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if mirror.Contents("app").Manifests[digest.Digest(path.Base(r.URL.Path))] == nil {
			w.WriteHeader(http.StatusNotFound)
			refused()
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestAskingAboutARootThatIsNotThereYetSaysNothingOfTheReferrersAPI(t *testing.T) {
	w := newWorld(t)
	w.mirror = fake.NewRegistryWithReferrers(t)
	w.variables["MIRROR"] = w.mirror.Host
	index := w.up.Push("app:1", TinyList("a", amd64))
	w.config("signing: {key: cosign.key, formats: [bundle]}", "images: ${UP}/app:1")
	asked := w.newGate()
	w.mirror.SetHook(fake.Chain(
		fake.On("^PUT .*"+index.Digest.String()+"|/referrers/"+index.Children[0].Digest.String(), asked.hold),
		listsOnlyWhatItHas(w.mirror, asked.open),
	))
	w.publish().ok()
	equal(w, "the tags", tagsOf(w.mirror, "app"), "1")
	equal(w, "tags that stand in for the API", matching(w.mirror.Writes(), "/sha256-"), 0)
	w.verify().ok()
}
