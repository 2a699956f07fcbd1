package sign_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/sign"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/attach"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/pipeline/internal/store/registry"
)

// mirror holds one image to sign.
type mirror struct {
	*fake.Registry
	t       *testing.T
	to      store.Writer
	subject Manifest
	formats attach.Formats
}

func newMirror(t *testing.T) *mirror {
	m, pool := &mirror{Registry: fake.NewRegistry(t), t: t}, Must(pool.New(t.Context(), registry.Options{}, layout.Options{}))
	t.Cleanup(pool.Close)
	m.subject, m.formats = m.Push("app:1", TinyImage("linux/amd64", "1").Build()), attach.Formats{Sig: true}
	m.to = pool.Writer(config.Reference{Host: m.Host, Repository: "app"})
	return m
}

// sign is a run of its own. Its image needs the first identity, and the rest of its batch the others.
func (m *mirror) sign(key fake.Signer, identities ...string) error {
	uploader := transfer.Uploader{
		Record: transfer.NewRecord(blob.NewFetcher(spool.New("", 1<<20), blob.Options{})), Wrote: func(int64) {},
	}
	settings := sign.Settings{Finder: &attach.Finder{}, Signers: []attach.Signer{key}, Formats: m.formats}
	batch := &sign.Batch{}
	batch.Add(m.to.Name(), m.subject.Digest, attach.Wanted{Identities: identities})
	job := sign.Job{Uploader: uploader, To: m.to, Subject: m.subject.Descriptor, Own: identities[:1]}
	return (&sign.Attacher{Settings: settings}).Attach(m.t.Context(), batch, m.subject.Digest, []sign.Job{job})
}

func (m *mirror) mustBeSigned(key fake.Signer, identities ...string) {
	m.t.Helper()
	gaps, err := new(attach.Finder).Lacks(m.t.Context(), m.to, m.subject.Digest, attach.Requirement{
		Formats: m.formats, Verifiers: []attach.Verifier{key}, Identities: identities, Thorough: true,
	})
	if len(gaps) > 0 || err != nil {
		m.t.Errorf("for the key %s: %v %v", key, gaps, err)
	}
}

func isSignatureTag(request string) bool { return strings.HasSuffix(request, ".sig") }

func TestABatchIsOneWriteThatComesLastAndKeepsOtherSigners(t *testing.T) {
	m := newMirror(t)
	m.formats.Bundle = true
	Check(m.sign("partner", "a"))
	m.Requests()
	Check(m.sign("own", "a", "b"))
	if writes := m.Writes(); slices.IndexFunc(writes, isSignatureTag) != len(writes)-1 {
		t.Errorf("the writes were:\n%s", strings.Join(writes, "\n"))
	}
	Check(m.sign("own", "b", "a"))
	if writes := m.Writes(); len(writes) > 0 {
		t.Errorf("the second image of the batch wrote %v", writes)
	}
	m.mustBeSigned("own", "a", "b")
	m.mustBeSigned("partner", "a")
}

func TestASignatureThatArrivesMeanwhileIsKept(t *testing.T) {
	m := newMirror(t)
	m.SetHook(fake.On("^POST ", fake.First(1, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		Check(m.sign("partner", "theirs"))
		registry.ServeHTTP(w, r)
	})))
	Check(m.sign("own", "ours"))
	m.mustBeSigned("own", "ours")
	m.mustBeSigned("partner", "theirs")
}

func TestASignatureWithoutItsBlobGoesAndOneThatCannotBeCheckedStays(t *testing.T) {
	m := newMirror(t)
	Check(m.sign("own", "kept", "broken"))
	broken := NewBlob("", attach.SignedName("broken", m.subject.Digest)).Digest.String()
	m.SetHook(fake.On(broken, fake.Status(http.StatusBadRequest)))
	if m.sign("own", "new") == nil {
		t.Error("a failed look at a blob went unreported")
	}
	m.SetHook(nil)
	m.mustBeSigned("own", "kept", "broken")

	m.Delete("app/blobs/" + broken)
	Check(m.sign("own", "new"))
	m.mustBeSigned("own", "kept", "new")
}

func TestARegistryThatDropsTheWriteIsAnError(t *testing.T) {
	m := newMirror(t)
	m.SetHook(fake.On(`^PUT .*\.sig$`, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusCreated)
	}))
	if err := m.sign("own", "a"); err == nil || !strings.Contains(err.Error(), "does not keep") {
		t.Errorf("got %v", err)
	}
}
