package registry

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func (s *site) hasNoSecret(text string) {
	s.Helper()
	for _, secret := range []string{"hunter2", basicLogin, "token-for", "signed-secret"} {
		if strings.Contains(text, secret) {
			s.Errorf("%q is in: %s", secret, text)
		}
	}
}

// quote is all that a careless server knows of the caller.
func quote(r *http.Request) string {
	return fmt.Sprint(r.Header.Get("Authorization"), " ", password, " ", url.QueryEscape(password), " ", basicLogin)
}

func TestFailuresShowNoSecret(t *testing.T) {
	answer := func(status int, format string) rig.Hook {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, format, quote(r))
		}
	}
	redirect := func(to string) rig.Hook {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusTemporaryRedirect)
		}
	}
	for name, failure := range map[string]rig.Hook{
		"in a message":         answer(400, `{"errors":[{"code":"DENIED","message":%q}]}`),
		"in a code":            answer(403, `{"errors":[{"code":%q}]}`),
		"in a detail":          answer(500, `{"errors":[{"code":"UNKNOWN","detail":%q}]}`),
		"in text":              answer(401, "bad login: %s"),
		"across the cut":       answer(400, strings.Repeat("x", 380)+"%s"),
		"in a wrong success":   answer(200, `{"said":%q}`),
		"in a 404":             answer(404, "%s"),
		"in a redirect's loop": redirect("/v2/app/blobs/again?signature=signed-secret"),
		"in a bad redirect":    redirect("http://[bad/blob?signature=signed-secret"),
		"after a space":        redirect("http://[bad/blob?name=a b&signature=signed-secret"),
		"in a relative one":    redirect("/%zz/signed-secret?signed-secret"),
		"in broken HTTP": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			link, _, err := http.NewResponseController(w).Hijack()
			fixture.Must(io.WriteString(fixture.Must(link, err), "HTTP/1.1 200 OK\r\n"+quote(r)+"\r\n\r\n"))
			_ = link.Close()
		},
	} {
		for _, failing := range []string{"registry", "token service"} {
			t.Run(name+" from the "+failing, func(t *testing.T) {
				var said strings.Builder
				tell := func(line string) { said.WriteString(line + "\n") }
				s := newSite(t, Options{Requests: tell, Waiting: tell})
				s.logIn()
				service := s.tokenService()
				fail := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { failure(w, r, nil) })
				if failing == "token service" {
					service.url = s.serve(fail)
				}
				s.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
					service.require("repository:app:pull")(w, r, fail)
				})
				err := s.readLayer()
				s.fails(err)
				s.hasNoSecret(said.String() + err.Error())
			})
		}
	}
}

func TestEachRequestIsLoggedWithoutItsSecrets(t *testing.T) {
	var lines []string
	s := newSite(t, Options{Requests: func(line string) { lines = append(lines, line) }})
	s.logIn()
	service := s.tokenService()
	storage := s.serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(s.layer.Content) })
	s.SetHook(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/v2/app/blobs/sha256") {
			http.Redirect(w, r, storage+"/signed-secret?signature=signed-secret", http.StatusTemporaryRedirect)
			return
		}
		service.require("repository:app:pull")(w, r, registry)
	})
	s.succeeds(s.readLayer())
	blob := randomBlob(1, 10)
	s.succeeds(s.writer().PutBlob(t.Context(), blob.Descriptor, "", store.FromBytes(blob.Content)))
	got := regexp.MustCompile(`(?m) in \S+$`).ReplaceAllString(strings.Join(lines, "\n"), "")
	got = strings.NewReplacer("http://"+s.Host, "REGISTRY", service.url, "TOKENS", storage, "STORAGE").Replace(got)
	equal(s, "the log", got, `GET REGISTRY/v2/: 401
GET TOKENS?scope=repository:app:pull&service=test: 200
GET REGISTRY/v2/app/blobs/`+s.layer.Digest.String()+`: 307
GET STORAGE/...: 200
GET TOKENS?scope=repository:app:pull,push&service=test: 200
POST REGISTRY/v2/app/blobs/uploads/: 202
PUT REGISTRY/v2/app/blobs/uploads/...?digest=`+blob.Digest.String()+": 201")
}

func TestADownloadSendsNoPasswordOverPlainHTTP(t *testing.T) {
	s := newSite(t, Options{Registries: []config.Registry{{Host: "marked.invalid", PlainHTTP: true}}})
	// The site's registry serves as the proxy, so that it sees what would have left the machine.
	s.client.transports.plain.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: s.Host})
	var got []string
	s.SetHook(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		got = append(got, strings.TrimSpace(r.Host+" "+r.Header.Get("Authorization")))
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "http://marked.invalid:8080/", http.StatusFound)
		}
	})
	get := func(address, authorization string) error {
		request := fixture.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))
		if authorization != "" {
			request.Header.Set("Authorization", authorization)
		}
		response, err := s.client.Downloads().Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	login := url.UserPassword("robot", password).String()
	err := get("http://"+login+"@releases.invalid/", "")
	s.fails(err, "the credentials were not sent", "plain-http")
	s.hasNoSecret(err.Error())
	s.succeeds(get("http://releases.invalid/", ""))
	s.succeeds(get("http://"+login+"@marked.invalid/", ""))
	s.succeeds(get("http://marked.invalid/moved", "Bearer first"))
	equal(s, "sent", strings.Join(got, ", "),
		"releases.invalid, marked.invalid Basic "+basicLogin+", marked.invalid Bearer first, marked.invalid:8080")

	s.SetHook(fake.On("", func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Error(w, quote(r), http.StatusBadGateway)
	}))
	err = get("http://"+login+"@marked.invalid/", "")
	s.fails(err, "502")
	s.hasNoSecret(err.Error())
}

func TestADownloadShowsNothingOfARedirectThatCannotBeParsed(t *testing.T) {
	s := newSite(t, Options{})
	address := s.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "http://[bad/signed-secret?name=a b&signature=signed-secret")
		w.WriteHeader(http.StatusFound)
	})
	response, err := s.client.Downloads().Get(address)
	if err == nil {
		s.succeeds(response.Body.Close())
	}
	s.fails(err, "refused a redirect", "not a valid URL")
	s.hasNoSecret(err.Error())
}
