package registry

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// door takes one password at a time, with every request or at its token service, and counts the wrong ones. It lets
// nobody into the repository "closed".
type door struct {
	*site
	bearer bool

	mu sync.Mutex
	// held is the keychain's password. With a "#" in it, the keychain makes up another each time.
	right, held  string
	wrong, asked int
}

func eachScheme(t *testing.T, test func(*door)) {
	for name, bearer := range map[string]bool{"Basic": false, "Bearer": true} {
		t.Run(name, func(t *testing.T) {
			d := &door{bearer: bearer, right: "first-password", held: "first-password"}
			d.site = newSite(t, Options{Keychain: keychainFunc(d.login)})
			d.SetHook(d.guard)
			test(d)
		})
	}
}

func (d *door) login() (authn.Authenticator, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asked++
	return &authn.Basic{Username: "robot", Password: strings.ReplaceAll(d.held, "#", fmt.Sprint(d.asked))}, nil
}

func (d *door) set(right, held string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.right, d.held = right, held
}

func (d *door) guard(w http.ResponseWriter, r *http.Request, registry http.Handler) {
	d.mu.Lock()
	_, sent, isBasic := r.BasicAuth()
	right := d.right
	if isBasic && sent != right {
		d.wrong++
	}
	d.mu.Unlock()
	admitted := (sent == right || r.Header.Get("Authorization") == "Bearer for-"+right) &&
		!strings.Contains(r.URL.RequestURI(), "closed")
	switch {
	case admitted && r.URL.Path == "/token":
		_, _ = fmt.Fprintf(w, `{"token":"for-%s","expires_in":3600}`, right)
	case admitted:
		registry.ServeHTTP(w, r)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		if d.bearer {
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
		}
		refusing(http.StatusUnauthorized, "UNAUTHORIZED", "not with this login")(w, r, registry)
	}
}

func (d *door) lookUp(repository string) error {
	_, err := store.Lookup(d.Context(), d.client.Reader(config.Reference{Host: d.Host, Repository: repository}), "1")
	return err
}

// lookUpMany asks about 40 repositories at once.
func (d *door) lookUpMany(check func(error)) {
	var all sync.WaitGroup
	for i := range 40 {
		all.Go(func() { check(d.lookUp(fmt.Sprint("app", i))) })
	}
	all.Wait()
}

func (d *door) works(err error) { equal(d.site, "error", err, nil) }

func (d *door) isRefused(err error) {
	if !strings.Contains(fmt.Sprint(err), "not tried again") || !strings.Contains(fmt.Sprint(err), "docker login") {
		d.Errorf("got %v", err)
	}
}

func (d *door) triedAtMost(limit int) {
	d.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wrong > limit {
		d.Errorf("a wrong password was sent %d times, want at most %d", d.wrong, limit)
	}
}

func TestAPasswordThatRunsOutIsAskedForAgain(t *testing.T) {
	eachScheme(t, func(d *door) {
		d.lookUpMany(d.works)
		for i, next := range []string{"second-password", "third-password"} {
			d.set(next, next)
			d.works(d.lookUp(fmt.Sprint("new", i))) // a new scope meets the token service before the registry
			d.lookUpMany(d.works)
		}
	})
}

func TestAWrongPasswordIsTriedTwice(t *testing.T) {
	eachScheme(t, func(d *door) {
		d.set("first-password", "wrong-password")
		d.lookUpMany(d.isRefused)
		d.lookUpMany(d.isRefused)
		d.triedAtMost(2)
	})
}

func TestAPasswordThatTurnsWrongIsGivenUp(t *testing.T) {
	eachScheme(t, func(d *door) {
		d.lookUpMany(d.works)
		d.set("changed-password", "first-password")
		d.isRefused(d.lookUp("app0"))
		d.lookUpMany(d.isRefused)
		d.triedAtMost(3)
	})
}

func TestAKeychainThatMakesUpWrongPasswordsIsGivenUp(t *testing.T) {
	eachScheme(t, func(d *door) {
		d.set("first-password", "wrong-#")
		d.lookUpMany(d.isRefused)
		d.lookUpMany(d.isRefused)
		d.triedAtMost(4)
	})
}

func TestARefusedRepositoryDoesNotCostTheOthersTheirLogin(t *testing.T) {
	eachScheme(t, func(d *door) {
		for range 5 {
			d.fails(d.lookUp("closed"), "401")
		}
		d.lookUpMany(d.works)
	})
}

func TestAPasswordThatOnlyOnePathKnowsStillWorks(t *testing.T) {
	s := newSite(t, Options{})
	s.logIn()
	s.SetHook(fake.Chain(fake.On("^GET /v2/$", func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		r.Header.Del("Authorization")
		registry.ServeHTTP(w, r)
	}), requirePassword))
	s.succeeds(s.readLayer())
}

// harborTokens answers a wrong password with a token for the public repository "app" alone, unless no scope is asked
// for. A right one gets a token with the given claims.
func harborTokens(claims string, wrong *atomic.Int64) rig.Hook {
	jwt := func(claims string) string {
		return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".x"
	}
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		sent := r.Header.Get("Authorization")
		if strings.HasPrefix(sent, "Basic ") && sent != "Basic "+basicLogin {
			wrong.Add(1)
		}
		switch {
		case r.URL.Path == "/token" && sent == "Basic "+basicLogin:
			_, _ = fmt.Fprintf(w, `{"token":%q}`, jwt(claims))
		case r.URL.Path == "/token" && r.FormValue("scope") != "":
			_, _ = fmt.Fprintf(w, `{"token":%q}`, jwt(`{}`))
		case sent == "Bearer "+jwt(claims), sent == "Bearer "+jwt(`{}`) && strings.HasPrefix(r.URL.Path, "/v2/app/"):
			registry.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}

func TestHarborAnswersAWrongPasswordWithAnAnonymousToken(t *testing.T) {
	var wrong atomic.Int64
	d := &door{held: "wrong-password"}
	d.site = newSite(t, Options{Keychain: keychainFunc(d.login)})
	d.SetHook(harborTokens(`{"sub":"robot"}`, &wrong))
	d.lookUpMany(d.isRefused)
	d.succeeds(d.readLayer())
	equal(d.site, "tries", wrong.Load(), 2)
}

func TestTokensThatNeverNameTheUserCostOneRequestMore(t *testing.T) {
	d := &door{held: password}
	d.site = newSite(t, Options{Keychain: keychainFunc(d.login)})
	d.SetHook(harborTokens(`{"access":[]}`, new(atomic.Int64)))
	d.lookUpMany(d.works)
	equal(d.site, "tokens", d.count("/token"), 40+1)
}
