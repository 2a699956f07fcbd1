package registry

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// pingsAfterALookUp holds the ping until a HEAD has come.
func pingsAfterALookUp() rig.Hook {
	asked := make(chan struct{})
	tell := sync.OnceFunc(func() { close(asked) })
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodHead {
			tell()
		}
		<-asked
		registry.ServeHTTP(w, r)
	}
}

func anonymousLookUps(hook rig.Hook) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodHead && r.Header.Get("Authorization") == "" {
			hook(w, r, registry)
			return
		}
		registry.ServeHTTP(w, r)
	}
}

func (s *site) resolves() {
	s.Helper()
	found, err := s.reader().Resolve(s.Context(), "1")
	s.succeeds(err)
	equal(s, "the digest", found, s.image.Digest)
}

func TestTheFirstLookUpGoesWithThePing(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(pingsAfterALookUp())
	s.resolves()
	equal(s, "look-ups", s.count("HEAD "), 1)
}

func TestALookUpThatFailsBesideThePingIsTriedAgain(t *testing.T) {
	for name, fault := range map[string]rig.Hook{"503": fake.Status(http.StatusServiceUnavailable), "cut": fake.Hangup} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			s.SetHook(fake.Chain(pingsAfterALookUp(), fake.On("^HEAD ", fake.First(1, fault))))
			s.resolves()
			equal(s, "look-ups", s.count("HEAD "), 2)
		})
	}
}

func TestNothingIsBelievedThatCameWhileThePingFailed(t *testing.T) {
	s := newSite(t, Options{})
	answered := make(chan struct{})
	s.SetHook(fake.Chain(
		fake.On("^HEAD ", fake.First(1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			defer close(answered)
			w.WriteHeader(http.StatusNotFound)
		})),
		fake.On("^GET /v2/$", fake.First(1, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			<-answered
			w.WriteHeader(http.StatusServiceUnavailable)
		})),
	))
	s.resolves()
}

func TestAHostWithALoginIsNotBelievedWithoutIt(t *testing.T) {
	for name, answer := range map[string]rig.Hook{
		"it hides what is private": fake.Status(http.StatusNotFound),
		"it never answers":         func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			s.logIn()
			s.SetHook(fake.Chain(pingsAfterALookUp(), anonymousLookUps(answer), requirePassword))
			s.resolves()
		})
	}
}

func TestThePingCountsAgainstTheHostsLimit(t *testing.T) {
	for _, concurrency := range []int{1, 2, 5} {
		s := newSite(t, Options{})
		s.logIn()
		s.client.hosts.Set(s.Host, newHost(s.client, config.Registry{Host: s.Host, Concurrency: concurrency}))
		var early atomic.Int64
		var awaited sync.WaitGroup
		awaited.Add(concurrency - 1)
		s.SetHook(fake.Chain(
			anonymousLookUps(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				if early.Add(1) < int64(concurrency) {
					awaited.Done()
				}
				w.WriteHeader(http.StatusUnauthorized)
			}),
			func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
				awaited.Wait()
				requirePassword(w, r, registry)
			},
		))
		s.succeeds(sched.Each(make([]int, 20), func(int, int) error {
			_, err := s.reader().Resolve(s.Context(), "1")
			return err
		}))
		equal(s, "look-ups beside the ping", early.Load(), int64(concurrency-1))
	}
}
