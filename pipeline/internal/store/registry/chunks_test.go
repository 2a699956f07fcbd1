package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func (s *site) put(blob fixture.Blob) error {
	return s.writer().PutBlob(s.Context(), blob.Descriptor, "", store.FromBytes(blob.Content))
}

func (s *site) uploads(blob fixture.Blob) {
	s.Helper()
	s.succeeds(s.put(blob))
	_, err := store.ReadBlob(s.Context(), s.reader(), blob.Descriptor)
	s.succeeds(err)
}

func (s *site) configure(settings config.Registry) {
	settings.Host = s.Host
	s.client.options.Registries = []config.Registry{settings}
}

// withHeader changes a header of the registry's answer.
func withHeader(name, value string) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := httptest.NewRecorder()
		registry.ServeHTTP(answer, r)
		answer.Header().Set(name, value)
		fake.Relay(w, answer)
	}
}

func TestABlobThatIsTooLargeGoesInChunksAndSoDoTheNext(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.LimitingBodies(20_000))
	s.uploads(randomBlob(1, 100_000))
	s.Requests()
	s.uploads(randomBlob(2, 2*16384+1))
	methods := ""
	for _, write := range s.Writes() {
		methods += strings.Fields(write)[0] + " "
	}
	equal(s, "the next upload", methods, "POST PATCH PATCH PATCH PUT ")
	s.uploads(randomBlob(3, 16384))
	equal(s, "chunks of a small blob", s.count("PATCH"), 0)
}

func TestChunkSizeIsRaisedToTheRegistrysMinimum(t *testing.T) {
	s := newSite(t, Options{})
	s.configure(config.Registry{ChunkSize: 10_000})
	s.uploads(randomBlob(1, 100_000))
	equal(s, "chunks", s.count("PATCH"), 10)
	minimum := fake.On("^POST", withHeader("OCI-Chunk-Min-Length", "50000"))
	s.SetHook(minimum)
	s.uploads(randomBlob(2, 100_000))
	equal(s, "larger chunks", s.count("PATCH"), 2)
	s.SetHook(fake.Chain(minimum, fake.LimitingBodies(20_000)))
	s.fails(s.put(randomBlob(3, 100_000)), "413", "even to a request of 50.0 kB", "client_max_body_size")
}

func TestA413ForEverySizeEndsAndSlowsNoOtherUpload(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.LimitingBodies(0))
	s.fails(s.put(randomBlob(1, 100_000)), "413", "quota")
	s.fails(s.writer().PutManifest(t.Context(), "2", store.NewManifest(s.image.Content, "")), "client_max_body_size")
	s.SetHook(nil)
	s.Requests()
	s.uploads(randomBlob(1, 100_000))
	equal(s, "chunks", s.count("PATCH"), 0)
}

func TestGHCRRefusesALargeChunkWithA416(t *testing.T) {
	s := newSite(t, Options{})
	s.configure(config.Registry{ChunkSize: 50_000})
	s.SetHook(fake.On("^PATCH", fake.First(1, refusing(http.StatusRequestedRangeNotSatisfiable,
		"REQUESTED_RANGE_NOT_SATISFIABLE", "the request body is too large"))))
	s.uploads(randomBlob(1, 100_000))
	equal(s, "chunks of 32 KiB, after the refused one", s.count("PATCH"), 1+4)
}

// The fake registry does not say how far a session has come.
func TestChunksStartAgainIfTheyCannotBeResumed(t *testing.T) {
	s := newSite(t, Options{})
	s.configure(config.Registry{ChunkSize: 10_000})
	s.SetHook(fake.On("^PATCH", fake.After(3, fake.First(1, fake.Hangup))))
	s.uploads(randomBlob(1, 100_000))
	equal(s, "sessions", s.count("POST"), 2)

	s.SetHook(fake.On("^PATCH", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		fake.After(strings.Count(" "+r.Header.Get("Content-Range"), " 0-"), fake.Hangup)(w, r, registry)
	}))
	s.fails(s.put(randomBlob(2, 100_000)), "tried 9 times")
}

func TestChunksThatAreNotKeptAreNoticed(t *testing.T) {
	s := newSite(t, Options{})
	s.configure(config.Registry{ChunkSize: 10_000})
	s.SetHook(fake.On("^PATCH", withHeader("Range", "0-9999")))
	s.fails(s.put(randomBlob(1, 100_000)), "does not keep chunks")
}

func TestAMissingRepositoryIsCreatedOnceAndOnlyIfAsked(t *testing.T) {
	for _, c := range []struct {
		asked   bool
		failure error
		want    string
		calls   int64
	}{
		{true, nil, "<nil>", 1},
		{true, errors.New("not allowed"), "could not be created: not allowed", 1},
		{false, nil, "create the repository", 0},
	} {
		var calls atomic.Int64
		s := newSite(t, Options{CreateRepository: func(context.Context, string, string) error {
			calls.Add(1)
			return c.failure
		}})
		s.configure(config.Registry{CreateRepositories: c.asked})
		// A new repository is not known at once.
		s.SetHook(fake.On("^POST", fake.First(3, refusing(http.StatusNotFound, "NAME_UNKNOWN", "no such repository"))))
		for range 2 {
			if got := fmt.Sprint(s.put(randomBlob(1, 10))); !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %s", got, c.want)
			}
		}
		equal(s, "calls", calls.Load(), c.calls)
	}
}
