package pipeline_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
	"github.com/fixarch/fixarch/pipeline/config"
)

var errWrongPassword = errors.New("wrong password")

// slowKeyring calls open, which may wait or fail, before it gives a key.
type slowKeyring struct {
	keyring
	prompts bool
	open    func() error
}

func (k slowKeyring) Unattended() bool { return !k.prompts }

func (k slowKeyring) Signers(ctx context.Context, s config.Signing, client *http.Client) ([]pipeline.Signer, error) {
	if err := k.open(); err != nil {
		return nil, err
	}
	return k.keyring.Signers(ctx, s, client)
}

// onceUpstreamIsAsked is closed by upstream's first request under a repository, which answer then serves.
func (w *world) onceUpstreamIsAsked(answer func(http.ResponseWriter, *http.Request, http.Handler)) <-chan struct{} {
	asked := make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	w.up.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.URL.Path == "/v2/" {
			registry.ServeHTTP(response, r)
			return
		}
		tell()
		answer(response, r, registry)
	})
	return asked
}

func TestImagesAreResolvedOnceWhileTheKeyOpens(t *testing.T) {
	w := newWorld(t)
	w.options.Jobs = 2
	w.signed(w.pushTags(5, TinyList("a", amd64, arm64)))
	asked := w.onceUpstreamIsAsked(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		registry.ServeHTTP(response, r)
	})
	w.options.Keyring = slowKeyring{open: func() error {
		<-asked
		equal(w, "writes before the key is open", len(w.mirror.Writes()), 0)
		return nil
	}}
	w.publish().ok()
	equal(w, "look-ups of the sources", matching(w.up.Requests(), `^HEAD .*/manifests/\d$`), 5)
	w.verify().ok()
}

func TestANewImagesManifestsAreReadOnceWhileTheKeyOpens(t *testing.T) {
	w := newWorld(t)
	index := w.up.Push("app:1", TinyList("a", amd64, arm64))
	w.signed("platforms: [linux/arm64]", "images: ${UP}/app:1")
	child := w.newGate()
	w.up.SetHook(fake.On("^GET .*"+index.Children[1].Digest.String(), child.hold))
	w.options.Keyring = slowKeyring{open: func() error {
		<-child.reached
		child.open()
		equal(w, "writes before the key is open", len(w.mirror.Writes()), 0)
		return nil
	}}
	w.publish().ok()
	equal(w, "manifests read", matching(w.up.Requests(), `^GET .*/manifests/sha256:`), 2)
	w.verify().ok()
}

func TestNoManifestIsReadAheadOfItsSignatureOrForAKnownImage(t *testing.T) {
	w := newWorld(t)
	known, unsigned := w.up.Push("app:1", TinyList("a", amd64)), w.up.Push("other:1", TinyList("b", amd64))
	w.signed("images: ${UP}/app:1")
	w.publish().ok()
	w.up.Requests()
	w.signed("images: ['${UP}/app:1', {source: '${UP}/other:1', verify: {key: vendor.pub}}]")
	equal(w, "a change", w.publish().Changed, false)
	read := "^GET .*/manifests/(" + known.Digest.String() + "|" + unsigned.Children[0].Digest.String() + ")"
	equal(w, "manifests read", matching(w.up.Requests(), read), 0)
}

func TestABadKeyWaitsForNoRegistry(t *testing.T) {
	for name, images := range map[string]string{
		"a tag":      "images: ${UP}/app:1",
		"a selector": "images: {source: '${UP}/app', tags: {semver: '>=1'}}",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.signed(images)
			asked := w.onceUpstreamIsAsked(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
				<-r.Context().Done()
			})
			w.options.Keyring = slowKeyring{open: func() error {
				<-asked
				return errWrongPassword
			}}
			result := w.noWrites(w.publish)
			if !errors.Is(result.err, errWrongPassword) || result.Report != nil {
				t.Errorf("want only the key's error: %s", result)
			}
		})
	}
}

func TestNothingIsReadDuringAPromptOrForAFolder(t *testing.T) {
	for mirror, prompts := range map[string]bool{"${MIRROR}": true, "oci:mirror": false} {
		t.Run(mirror, func(t *testing.T) {
			w := newWorld(t)
			w.write("images.yaml", "mirror: "+mirror+"\nsigning: {key: cosign.key}\n"+
				"images: {source: '${UP}/app', tags: {semver: '>=1'}}")
			w.options.Keyring = slowKeyring{prompts: prompts, open: func() error { return errWrongPassword }}
			w.options.Events = func(e pipeline.Event) { t.Errorf("an event came before the key was open: %+v", e) }
			if result := w.publish(); !errors.Is(result.err, errWrongPassword) {
				t.Errorf("want the key's error: %s", result)
			}
			equal(w, "requests", len(w.up.Requests())+len(w.mirror.Requests()), 0)
			if _, err := os.Stat(w.path("mirror")); err == nil {
				t.Error("the folder was made")
			}
		})
	}
}
