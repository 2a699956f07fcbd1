package registry

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// readsOfContent each give store.ErrNotFound if they take what is there for missing.
var readsOfContent = map[string]func(s *site) error{
	"a tag":      func(s *site) error { _, err := s.reader().Resolve(s.Context(), "1"); return err },
	"a manifest": func(s *site) error { _, err := s.reader().Manifest(s.Context(), s.image.Digest.String()); return err },
	"a download": (*site).readLayer,
	"referrers":  func(s *site) error { _, err := s.reader().Referrers(s.Context(), s.image.Digest); return err },
}

func noReferrers(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	_, _ = io.WriteString(w, `{"schemaVersion":2,"manifests":[]}`)
}

func TestAProxys404IsNotTakenForTheRegistrys(t *testing.T) {
	for form, answer := range map[string]rig.Hook{
		"a page":  fake.NoRoute,
		"text":    func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) },
		"nothing": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusNotFound) },
	} {
		for name, read := range readsOfContent {
			t.Run(form+" for "+name, func(t *testing.T) {
				s := newSite(t, Options{})
				s.SetHook(fake.Chain(
					fake.On("/app/", fake.First(bareAnswersToBelieve-1, answer)), fake.On("/referrers/", noReferrers),
				))
				s.succeeds(read(s))

				s.SetHook(answer)
				err := read(s)
				s.fails(err, "a proxy answers 404", "check its route")
				equal(s, "it is missing", errors.Is(err, store.ErrNotFound), false)
			})
		}
	}
}

func TestAHostWhoseEvery404IsBareIsDoubtedOnce(t *testing.T) {
	for name, pattern := range map[string]string{"with /v2/": "/manifests/", "without": "/manifests/|/v2/$"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			s.SetHook(fake.On(pattern, fake.NoRoute))
			for _, want := range []int{bareAnswersToBelieve, 1} {
				found, err := store.Lookup(t.Context(), s.reader(), "2")
				s.succeeds(err)
				equal(s, "found", found, "")
				equal(s, "requests", s.count("/manifests/"), want)
			}
		})
	}
}

func TestASourcesBare404IsBelievedAtOnce(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("/manifests/", fake.NoRoute))
	_, err := s.client.Source(s.app).Resolve(t.Context(), "1")
	equal(s, "it is missing", errors.Is(err, store.ErrNotFound), true)
	equal(s, "requests", s.count("/manifests/"), 1)
}

func TestALostRouteIsSeenBehindAProxysOwnLogin(t *testing.T) {
	s := newSite(t, Options{})
	s.logIn()
	s.SetHook(requirePassword)
	s.succeeds(s.readLayer())
	s.SetHook(fake.Chain(requirePassword, fake.NoRoute))
	s.fails(s.readLayer(), "a proxy answers 404")
}

func TestOneThingThatIsMissingBehindAProxyVouchesForNoOther(t *testing.T) {
	s := newSite(t, Options{})
	_, err := store.Lookup(t.Context(), s.reader(), "2")
	s.succeeds(err)
	equal(s, "requests for the registry's own 404", s.count("/manifests/"), 1)

	s.SetHook(fake.Chain(fake.On("/3$", fake.NoRoute), fake.On("/1$", fake.First(1, fake.NoRoute))))
	_, err = s.reader().Resolve(t.Context(), "3")
	equal(s, "it is missing", errors.Is(err, store.ErrNotFound), true)
	_, err = s.reader().Resolve(t.Context(), "1")
	s.succeeds(err)
}
