package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func TestLargeDownloadsGoOneRepositoryAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, blob := newLargeDownloads(defaultConcurrency, time.Second), ocispec.Descriptor{Size: store.LargeBlob}
		var last *turn
		for range minLargeAtOnce {
			last = fixture.Must(turns.await(t.Context(), "first", blob))
		}
		var order []string
		for _, download := range []string{"b/1", "a/1", "b/2", "first/1", "a/2"} {
			go func() {
				repository, _, _ := strings.Cut(download, "/")
				defer fixture.Must(turns.await(t.Context(), repository, blob)).end()
				order = append(order, download)
			}()
			synctest.Wait()
		}
		last.end()
		synctest.Wait()
		if want := []string{"first/1", "b/1", "b/2", "a/1", "a/2"}; !slices.Equal(order, want) {
			t.Errorf("got %v, want %v", order, want)
		}
	})
}

func TestADownloadThatIsSlowOrHangsLosesItsTurn(t *testing.T) {
	const patience, seconds = time.Second, 5
	for rate, waits := range map[int]bool{0: false, bytesToKeepTurn / 2: false, 2 * bytesToKeepTurn: true} {
		synctest.Test(t, func(t *testing.T) {
			turns, blob := newLargeDownloads(defaultConcurrency, patience), ocispec.Descriptor{Size: store.LargeBlob}
			var held []*turn
			for range minLargeAtOnce {
				held = append(held, fixture.Must(turns.await(t.Context(), "first", blob)))
			}
			go func() { fixture.Must(turns.await(t.Context(), "second", blob)).end() }()
			for range seconds * 10 {
				time.Sleep(time.Second / 10)
				for _, turn := range held {
					turn.advance(rate / 10)
				}
			}
			if turns.slots.HasWaiters() != waits {
				t.Errorf("at %d bytes a second, another download waits: want %v", rate, waits)
			}
			held[0].end()
			synctest.Wait()
		})
	}
}

func TestOnlyLargeDownloadsWaitForATurnAndEachGivesItBack(t *testing.T) {
	s := newSite(t, Options{})
	s.client.host(s.Host).large.patience = time.Hour
	large := randomBlob(1, store.LargeBlob)
	s.Push("app:2", fixture.Image{Entry: "linux/amd64", Layers: []fixture.Blob{large}}.Build())
	s.SetHook(fake.On("/blobs/", fake.Status(http.StatusNotFound)))
	for range minLargeAtOnce + 1 {
		_, err := s.reader().Blob(s.Context(), large.Descriptor)
		s.fails(err, "404")
	}
	s.SetHook(nil)
	var open []io.Closer
	for range minLargeAtOnce {
		open = append(open, fixture.Must(s.reader().Blob(s.Context(), large.Descriptor)))
	}
	s.succeeds(s.readLayer())
	s.Requests()
	briefly, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := s.reader().Blob(briefly, large.Descriptor)
	equal(s, "one more waits", errors.Is(err, context.DeadlineExceeded), true)
	equal(s, "its requests", s.count("/blobs/"), 0)
	for _, body := range open {
		s.succeeds(body.Close())
	}
	s.succeeds(fixture.Must(s.reader().Blob(s.Context(), large.Descriptor)).Close())
}

func TestALargeUploadGoesAheadOnlyWhileThereAreFew(t *testing.T) {
	for name, c := range map[string]struct {
		size     int64
		underWay int
		first    string
	}{
		"a large one":      {store.LargeBlob, 0, "upload"},
		"a small one":      {store.LargeBlob - 1, 0, "question"},
		"one of very many": {store.LargeBlob, defaultConcurrency / 4, "question"},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := &host{limiter: sched.NewLimiter(1), uploads: sched.NewLimiter(defaultConcurrency)}
			for range c.underWay {
				fixture.Must(h.uploads.Acquire(t.Context()))
			}
			free := fixture.Must(h.limiter.Acquire(t.Context()))
			var order []string
			wait := func(what string, r request) {
				r.url = &url.URL{Host: "storage.example"} // it needs no token
				r.streak = h.outages.others.streak("app")
				go func() {
					release, _, _ := h.admit(t.Context(), &r, &url.URL{})
					defer release()
					order = append(order, what)
				}()
				synctest.Wait()
			}
			wait("question", request{slots: []*sched.Limiter{h.limiter}})
			wait("upload", request{slots: []*sched.Limiter{h.uploads, h.limiter}, size: c.size})
			free()
			synctest.Wait()
			if order[0] != c.first {
				t.Errorf("%s: got %v, want the %s first", name, order, c.first)
			}
		})
	}
}
