package registry

import (
	"errors"
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

var forbidden = fake.Status(http.StatusForbidden)

func TestWhatCannotBeKnownIsNotAbsent(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("^(GET|HEAD) /v2/app/", forbidden))
	s.succeeds(s.writer().PutManifest(t.Context(), "2", store.NewManifest(s.image.Content, "")))
	for _, tag := range []string{"1", "sha256-" + s.image.Digest.Encoded() + ".sig"} {
		for _, mirror := range []store.Reader{s.reader(), s.writer()} {
			_, err := store.Lookup(t.Context(), mirror, tag)
			equal(s, tag+" is denied", errors.Is(err, store.ErrDenied), true)
		}
	}
}

func TestARefusedTagIsAbsentIfTheListLacksIt(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(fake.On("/manifests/", forbidden))
	_, err := store.Lookup(t.Context(), s.writer(), "2")
	s.succeeds(err)
	_, _, err = store.LookupOrAssume(t.Context(), s.writer(), "1")
	s.fails(err, "403")
}

func TestAProxyThatServesNoTagListShowsNothing(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		fake.On("/manifests/", forbidden)(w, r, http.NotFoundHandler())
	})
	_, err := store.Lookup(t.Context(), s.writer(), "1")
	s.fails(err, "403")
}

func TestARefusedRepositoryIsAssumedMissingOnlyAfterAGoodLogin(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(s.tokenService().require("nothing:is:granted"))
	_, assumed, err := store.LookupOrAssume(t.Context(), s.reader(), "1")
	s.fails(err, "wrong password")
	equal(s, "assumed with no login", assumed, false)

	s.logIn()
	clear(s.client.host(s.Host).logins.known)
	_, assumed, err = store.LookupOrAssume(t.Context(), s.reader(), "1")
	s.succeeds(err)
	equal(s, "assumed", assumed, true)

	s = newSite(t, Options{})
	s.SetHook(requirePassword)
	_, _, err = store.LookupOrAssume(t.Context(), s.reader(), "1")
	s.fails(err, "401", "docker login")
}
