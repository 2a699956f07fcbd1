package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// tokens is a token service whose tokens spell out their scopes.
type tokens struct {
	url string

	mu     sync.Mutex
	issued []string
}

func (s *site) tokenService() *tokens {
	service := &tokens{}
	service.url = s.serve(func(w http.ResponseWriter, r *http.Request) {
		fixture.Check(r.ParseForm())
		if r.Header.Get("Authorization") != "Basic "+basicLogin && r.PostForm.Get("refresh_token") != password {
			refusing(http.StatusUnauthorized, "UNAUTHORIZED", "wrong password")(w, r, nil)
			return
		}
		token := "token-for+" + strings.Join(r.Form["scope"], "+")
		service.mu.Lock()
		defer service.mu.Unlock()
		service.issued = append(service.issued, token)
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	})
	return service
}

// require challenges each request whose token lacks a scope.
func (service *tokens) require(scope string) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.URL.Path != "/v2/" && strings.Contains(r.Header.Get("Authorization"), "+"+scope) {
			registry.ServeHTTP(w, r)
			return
		}
		w.Header().Add("WWW-Authenticate", `Basic realm="the worse choice"`)
		w.Header().Add("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test",scope=%q`, service.url, scope))
		refusing(http.StatusUnauthorized, "UNAUTHORIZED", "access to the resource is not authorized")(w, r, registry)
	}
}

func requirePassword(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	if r.Header.Get("Authorization") == "Basic "+basicLogin {
		registry.ServeHTTP(w, r)
		return
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
}

func TestRequestsShareOneToken(t *testing.T) {
	s := newSite(t, Options{})
	service := s.tokenService()
	s.SetHook(service.require("repository:app:pull"))
	s.logIn()
	var readers sync.WaitGroup
	for range 20 {
		readers.Go(func() { equal(s, "error", s.readLayer(), nil) })
	}
	readers.Wait()
	equal(s, "tokens", fmt.Sprint(service.issued), "[token-for+repository:app:pull]")
}

func TestAnIdentityTokenIsExchanged(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(s.tokenService().require("repository:app:pull"))
	t.Setenv("DOCKER_AUTH_CONFIG", fmt.Sprintf(`{"auths":{%q:{"identitytoken":%q}}}`, s.Host, password))
	s.succeeds(s.readLayer())
}

// ACR lists tags only for the scope metadata_read, which its challenge names: goharbor/harbor#16947.
func TestACRsChallengeNamesAnotherScope(t *testing.T) {
	s := newSite(t, Options{})
	service := s.tokenService()
	s.SetHook(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		scope := "repository:app:pull"
		if strings.HasSuffix(r.URL.Path, "/tags/list") {
			scope = "repository:app:metadata_read"
		}
		service.require(scope)(w, r, registry)
	})
	s.logIn()
	tags, err := s.reader().Tags(t.Context())
	s.succeeds(err)
	equal(s, "tags", fmt.Sprint(tags), "[1]")
	s.succeeds(s.readLayer())
	equal(s, "tokens", len(service.issued), 2)
}

func TestAChallengeCannotMakeAReaderAskToWrite(t *testing.T) {
	for _, actions := range []string{"pull,push", "*", "delete", "metadata_write"} {
		s := newSite(t, Options{})
		service := s.tokenService()
		s.SetHook(service.require("repository:other:" + actions))
		s.logIn()
		s.fails(s.readLayer(), "401")
		equal(s, "scopes", fmt.Sprint(slices.Compact(service.issued)), "[token-for+repository:app:pull]")
		_, err := s.writer().Resolve(t.Context(), "1")
		s.succeeds(err)
	}
}

func TestATokenServicesFailureIsNotAMissingImage(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusOK} {
		s := newSite(t, Options{})
		service := &tokens{url: s.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })}
		s.SetHook(service.require("any"))
		_, err := store.Lookup(t.Context(), s.reader(), "1")
		s.fails(err, "the token service at")
	}
}

func TestOnlyALinkLocalTokenServiceIsLeftToTheLibraryToRefuse(t *testing.T) {
	for realm, want := range map[string]string{
		"10.0.0.5:5001": "10.0.0.5:5001", "auth.example": "auth.example", "[fe80::1]": "r.example",
	} {
		if got := vouchedHost(&url.URL{Host: realm}, "r.example"); got != want {
			t.Errorf("%s: got %s, want %s", realm, got, want)
		}
	}
}

type keychainFunc func() (authn.Authenticator, error)

func (f keychainFunc) Resolve(authn.Resource) (authn.Authenticator, error) { return f() }

func TestTheFallbackKeychainIsAskedOnlyWhenNoFileHasTheHost(t *testing.T) {
	var asked int
	options := Options{Keychain: keychainFunc(func() (authn.Authenticator, error) {
		asked++
		return &authn.Basic{Username: "robot", Password: password}, nil
	})}
	s := newSite(t, options)
	s.succeeds(s.readLayer())
	equal(s, "asked for a registry that wants no login", asked, 0)

	s = newSite(t, options)
	s.SetHook(requirePassword)
	s.succeeds(s.readLayer())
	_, err := s.client.Reader(config.Reference{Host: s.Host, Repository: "other"}).Resolve(t.Context(), "1")
	s.fails(err, "404")
	equal(s, "asked for two repositories", asked, 1)

	s = newSite(t, options)
	s.SetHook(requirePassword)
	s.logIn()
	s.succeeds(s.readLayer())
	equal(s, "asked in spite of a login", asked, 1)
}

func TestAKeychainThatFailsIsNamedOnlyIfTheRegistryRefuses(t *testing.T) {
	var asked int
	s := newSite(t, Options{Keychain: keychainFunc(func() (authn.Authenticator, error) {
		asked++
		return nil, errors.New("no identity here")
	})})
	s.SetHook(fake.On("^GET /v2/$|/manifests/", requirePassword))
	s.succeeds(s.readLayer())
	_, err := s.reader().Manifest(t.Context(), "1")
	s.fails(err, "docker login", "(no identity here)")
	equal(s, "asked", asked, 1)
}
