package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// authorizer answers a host's challenge, with one token for each set of scopes.
type authorizer struct {
	host      *host
	challenge atomic.Pointer[challenge]

	mu     sync.Mutex
	grants map[string]*grant
}

type challenge struct {
	scheme, realm, service string
}

type grant struct {
	mu      sync.Mutex
	header  string
	expires time.Time
}

var challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]+))`)

// learn notes a response's challenge, if it is the registry's own.
func (a *authorizer) learn(response *http.Response, base *url.URL) bool {
	if !sameOrigin(response.Request.URL, base) {
		return false
	}
	var found *challenge
	for _, header := range response.Header.Values("WWW-Authenticate") {
		scheme, parameters, _ := strings.Cut(header, " ")
		c := &challenge{scheme: strings.ToLower(scheme)}
		for _, match := range challengeParameter.FindAllStringSubmatch(parameters, -1) {
			switch strings.ToLower(match[1]) {
			case "realm":
				c.realm = match[2] + match[3]
			case "service":
				c.service = match[2] + match[3]
			}
		}
		if c.scheme == "bearer" || c.scheme == "basic" && found == nil {
			found = c
		}
	}
	if found != nil {
		a.challenge.Store(found)
	}
	return found != nil
}

func (a *authorizer) grantFor(r *request) *grant {
	return shared(&a.mu, a.grants, strings.Join(r.scopes, " "), func() *grant { return &grant{} })
}

// header gives the Authorization for a request, or "".
func (a *authorizer) header(ctx context.Context, r *request) (string, error) {
	c := a.challenge.Load()
	if c == nil {
		return "", nil
	}
	g := a.grantFor(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Now().Before(g.expires) {
		return g.header, nil
	}
	login, err := a.host.pool.credentials.find(a.host.settings.Host, r.repository)
	if err != nil {
		return "", err
	}
	header, life := basicHeader(login), time.Hour
	switch {
	case c.scheme == "bearer" && login.RegistryToken != "":
		header = "Bearer " + login.RegistryToken
	case c.scheme == "bearer":
		if header, life, err = a.fetchToken(ctx, c, login, r.scopes); err != nil {
			return "", fmt.Errorf("signing in: %w", err)
		}
	}
	g.header, g.expires = header, time.Now().Add(life*3/4)
	return header, nil
}

// reject drops a refused header, unless another request has renewed it already.
func (a *authorizer) reject(r *request, refused string) {
	g := a.grantFor(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.header == refused {
		g.expires = time.Time{}
		a.host.pool.credentials.forget(a.host.settings.Host)
	}
}

func basicHeader(login Login) string {
	if login.Username == "" && login.Password == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password))
}

func (a *authorizer) fetchToken(ctx context.Context, c *challenge, login Login, scopes []string) (header string, life time.Duration, err error) {
	realm, err := url.Parse(c.realm)
	if err != nil || realm.Host == "" {
		return "", 0, fmt.Errorf("the registry names no usable token service: %q", c.realm)
	}
	if login != (Login{}) && !a.host.mayBePlain(realm) {
		return "", 0, fmt.Errorf("the token service at %s uses plain HTTP, so the credentials were not sent: mark that host `plain-http: true` to allow it", realm.Host)
	}
	r, authorization := tokenRequest(realm, c.service, login, scopes)
	var body io.ReadCloser
	if r.body != nil {
		body, _ = r.body()
	}
	response, err := a.host.exchange(ctx, r, body, authorization)
	if err != nil {
		return "", 0, err
	}
	defer discard(response)
	if response.StatusCode != http.StatusOK {
		e := statusError(response)
		if e.Status == http.StatusNotFound { // not to be taken for a missing image
			return "", 0, fmt.Errorf("the token service at %s answered %s", realm.Host, e.Error())
		}
		return "", 0, e
	}
	var token struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
		ExpiresIn   int    `json:"expires_in"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&token); err != nil || token.Token+token.AccessToken == "" {
		return "", 0, &Error{Message: "the token service at " + realm.Host + " sent no token", transient: true}
	}
	return "Bearer " + cmp.Or(token.Token, token.AccessToken), time.Duration(cmp.Or(token.ExpiresIn, 60)) * time.Second, nil
}

func tokenRequest(realm *url.URL, service string, login Login, scopes []string) (r *request, authorization string) {
	if login.IdentityToken != "" {
		form := url.Values{
			"grant_type": {"refresh_token"}, "refresh_token": {login.IdentityToken},
			"client_id": {"fixarch"}, "service": {service}, "scope": {strings.Join(scopes, " ")},
		}.Encode()
		return &request{
			method: http.MethodPost, url: realm, body: FromBytes([]byte(form)), size: int64(len(form)),
			header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		}, ""
	}
	query := realm.Query()
	query["scope"] = scopes
	if service != "" {
		query.Set("service", service)
	}
	realm.RawQuery = query.Encode()
	return &request{method: http.MethodGet, url: realm}, basicHeader(login)
}
