package registry

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func half(body []byte) []byte { return body[:len(body)/2] }

func flipBit(body []byte) []byte {
	body[len(body)/2] ^= 1
	return body
}

func breakOff(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	rewriting(half)(w, r, registry)
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func ignoringRanges(hook rig.Hook) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		r.Header.Del("Range")
		hook(w, r, registry)
	}
}

func TestAnOutageDuringAResumedDownloadIsNotCorruption(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("/blobs/", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Header.Get("Range") == "" {
			breakOff(w, r, registry)
		}
		fake.Hangup(w, r, registry)
	}))
	err := s.readLayer()
	s.fails(err, "the connection closed", "tried 9 times")
	for _, wrong := range []error{store.ErrCorrupt, io.EOF, io.ErrUnexpectedEOF} {
		equal(s, "the error is "+wrong.Error(), errors.Is(err, wrong), false)
	}
}

func TestWhatIsDamagedOnItsWayIsFetchedAgain(t *testing.T) {
	for name, damage := range map[string]rig.Hook{
		"a reset":                     breakOff,
		"a reset, and no ranges":      ignoringRanges(breakOff),
		"a cut body that ends neatly": rewriting(half),
		"an empty body":               rewriting(func([]byte) []byte { return nil }),
		"a flipped bit":               rewriting(flipBit),
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			s.SetHook(fake.On("/blobs/", fake.First(1, damage)))
			s.succeeds(s.readLayer())
			for _, ref := range []string{"1", s.image.Digest.String()} {
				s.SetHook(fake.On("/manifests/", fake.First(1, damage)))
				m, err := s.reader().Manifest(t.Context(), ref)
				s.succeeds(err)
				equal(s, "the manifest", m.Digest, s.image.Digest)
			}
		})
	}
}

func TestOnlyWhatIsWrongTwiceIsCorrupt(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"a flipped bit": flipBit,
		"too short":     half,
		"too long":      func(body []byte) []byte { return append([]byte("extra"), body...) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			s.SetHook(fake.On("/blobs/|/manifests/", ignoringRanges(rewriting(damage))))
			equal(s, "the blob is corrupt", errors.Is(s.readLayer(), store.ErrCorrupt), true)
			_, err := s.reader().Manifest(t.Context(), s.image.Digest.String())
			equal(s, "the manifest is corrupt", errors.Is(err, store.ErrCorrupt), true)
		})
	}
	s := newSite(t, Options{})
	s.layer.Size++
	s.fails(s.readLayer(), "is corrupt", "not the 100001 bytes")
}

func TestALinkThatAlwaysDamagesIsNotTheRegistrysFault(t *testing.T) {
	s := newSite(t, Options{})
	var at atomic.Int64
	s.SetHook(fake.On("/blobs/|/manifests/", rewriting(func(body []byte) []byte {
		body[at.Add(1)] ^= 1
		return body
	})))
	_, manifestErr := s.reader().Manifest(t.Context(), s.image.Digest.String())
	for _, err := range []error{s.readLayer(), manifestErr} {
		s.fails(err, "damaged on its way")
		equal(s, "corrupt", errors.Is(err, store.ErrCorrupt), false)
	}
}

func TestAProxysWebPageIsNoAnswer(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(webPage)
	ctx, manifest := t.Context(), s.image.Digest.String()
	errs := map[string]error{
		"blob": s.readLayer(),
		"push": s.writer().PutManifest(ctx, "2", store.NewManifest(s.image.Content, "")),
	}
	_, errs["manifest by tag"] = s.reader().Manifest(ctx, "1")
	_, errs["manifest by digest"] = s.reader().Manifest(ctx, manifest)
	_, errs["lookup"] = store.Lookup(ctx, s.writer(), manifest)
	_, errs["blob HEAD"] = s.writer().HasBlob(ctx, s.layer.Descriptor)
	_, errs["tags"] = s.reader().Tags(ctx)
	for what, err := range errs {
		if !errors.Is(err, errWebPage) || errors.Is(err, store.ErrCorrupt) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestABlobMayBeAWebPage(t *testing.T) {
	s := newSite(t, Options{})
	s.layer = fixture.NewBlob("application/octet-stream", []byte("<html>Sign in to the guest network</html>"))
	s.SetHook(fake.On("/blobs/", webPage))
	s.succeeds(s.readLayer())
}

func TestABodyThatTricklesTimesOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, Options{StallTimeout: 200 * time.Millisecond})
	s.SetHook(fake.On("/blobs/", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if from := r.Header.Get("Range"); from != "" {
			w.Header().Set("Content-Range", "bytes "+from[len("bytes="):])
			w.WriteHeader(http.StatusPartialContent)
		}
		for sched.Sleep(r.Context(), 20*time.Millisecond) == nil {
			_, _ = w.Write([]byte{0})
			_ = http.NewResponseController(w).Flush()
		}
	}))
	s.fails(s.readLayer(), "stalled")
}

func TestASlowReaderIsNoStall(t *testing.T) {
	t.Parallel()
	s := newSite(t, Options{StallTimeout: time.Second})
	body := fixture.Must(s.reader().Blob(t.Context(), s.layer.Descriptor))
	defer body.Close()
	fixture.Must(body.Read(make([]byte, 1)))
	time.Sleep(1200 * time.Millisecond)
	fixture.Must(io.ReadAll(body))
	equal(s, "downloads", s.count("/blobs/"), 1)
}

func TestAWrongBlobIsConfirmedWithinOneSlot(t *testing.T) {
	s := newSite(t, Options{})
	s.client.options.Registries = []config.Registry{{Host: s.Host, Concurrency: 1}}
	s.SetHook(fake.On("/blobs/", fake.First(1, rewriting(flipBit))))
	s.succeeds(s.readLayer())
}

func TestRetries(t *testing.T) {
	for status, attempts := range map[int]int{400: 1, 404: 1, 501: 1, 408: 9, 500: 9, 503: 9, 429: 16} {
		s := newSite(t, Options{})
		s.client.firstBackoff = time.Microsecond
		s.SetHook(fake.On("/manifests/", fake.Status(status)))
		_, err := s.reader().Manifest(t.Context(), "1")
		s.fails(err, http.StatusText(status))
		equal(s, http.StatusText(status), s.count("/manifests/"), attempts)
	}
}

func TestAHostThatHangsFromTheStartIsTriedThreeTimes(t *testing.T) {
	s := newSite(t, Options{StallTimeout: 50 * time.Millisecond})
	s.SetHook(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	s.fails(s.readLayer(), "stalled", "tried 3 times")
}
