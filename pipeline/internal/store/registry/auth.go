package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// authorizer answers a host's challenge. Requests with the same scopes share one token, which is renewed before
// it runs out, so that a long upload need not be sent twice.
type authorizer struct {
	host      *host
	challenge atomic.Pointer[transport.Challenge]
	grants    sched.Once[string, *grant]
}

// grant is the Authorization header for one set of scopes.
type grant struct {
	mu      sync.Mutex
	scopes  []string
	account *account
	header  string
	expires time.Time
}

// learn notes a response's challenge, and gives it. It gives nil for that of a host that a redirect led to.
func (a *authorizer) learn(response *http.Response, base *url.URL) *transport.Challenge {
	challenge := challengeOf(response)
	if challenge == nil || !sameOrigin(response.Request.URL, base) {
		return nil
	}
	a.challenge.Store(challenge)
	return challenge
}

func (a *authorizer) grantFor(r *request) *grant {
	return a.grants.Get(strings.Join(r.scopes, " "), func() *grant { return &grant{scopes: r.scopes} })
}

// header gives the Authorization for a request, or "".
func (a *authorizer) header(ctx context.Context, r *request) (string, error) {
	challenge := a.challenge.Load()
	if challenge == nil {
		return "", nil
	}
	g := a.grantFor(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	// A token outlives its login, and a password is the login itself.
	if time.Now().Before(g.expires) && (!strings.HasPrefix(g.header, "Basic ") || g.account.now().good) {
		return g.header, nil
	}
	account, err := a.host.logins.find(ctx, r.repository)
	if err != nil {
		return "", err
	}
	err = a.renew(ctx, g, account, challenge, r)
	// The password may have run out, and its keychain have a new one.
	if refusesLogin(err) {
		if fresh, findErr := a.host.logins.find(ctx, r.repository); findErr != nil {
			err = findErr
		} else if fresh != account {
			err = a.renew(ctx, g, fresh, challenge, r)
		}
	}
	// What the host would give for the wrong password, it also gives for none.
	if errors.Is(err, errLoginIgnored) {
		a.host.logins.skip(err)
		err = a.renew(ctx, g, newAccount(Login{}), challenge, r)
	}
	if err != nil {
		return "", err
	}
	return g.header, nil
}

// renew gives a grant a new header.
func (a *authorizer) renew(
	ctx context.Context, g *grant, account *account, challenge *transport.Challenge, r *request,
) (err error) {
	header := ""
	life := time.Hour
	switch {
	case isBearer(challenge) && account.RegistryToken != "":
		header = "Bearer " + account.RegistryToken
	case isBearer(challenge):
		header, life, err = a.host.tokenFor(ctx, account, *challenge, g.scopes)
	case account.basic() != "":
		header, err = "Basic "+account.basic(), a.host.checkPassword(ctx, account, r)
	}
	if err == nil {
		g.account, g.header, g.expires = account, header, time.Now().Add(life*3/4)
	}
	return err
}

// reject drops a refused header, unless another request has renewed it already. The next token also has the
// scopes that the challenge names, except that a reader never asks for more than reading.
func (a *authorizer) reject(r *request, refused string, challenge *transport.Challenge) {
	g := a.grantFor(r)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.header == refused && g.account != nil {
		g.expires = time.Time{}
		g.account.doubt()
	}
	if challenge == nil {
		return
	}
	for scope := range strings.FieldsSeq(challenge.Parameters["scope"]) {
		if !slices.Contains(g.scopes, scope) && (r.mayWrite || onlyReads(scope)) {
			g.scopes = append([]string{scope}, g.scopes...)
			g.expires = time.Time{}
		}
	}
}

// roundTripFunc is a function as an http.RoundTripper.
type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// challengeOf gives a response's Bearer challenge, else its Basic one, else nil. go-containerregistry offers its
// parser only through Ping, so each header is replayed to that. Nothing is sent.
func challengeOf(response *http.Response) *transport.Challenge {
	var basic *transport.Challenge
	for _, header := range response.Header.Values("WWW-Authenticate") {
		replay := roundTripFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{
				StatusCode: http.StatusUnauthorized, Body: http.NoBody,
				Header: http.Header{"Www-Authenticate": {header}},
			}, nil
		})
		challenge, err := transport.Ping(context.Background(), name.Registry{}, replay)
		switch {
		case err != nil:
		case isBearer(challenge):
			return challenge
		case strings.EqualFold(challenge.Scheme, "basic"):
			basic = challenge
		}
	}
	return basic
}

func isBearer(challenge *transport.Challenge) bool {
	return challenge != nil && strings.EqualFold(challenge.Scheme, "bearer")
}

// onlyReads reports whether a scope, as "repository:NAME:ACTION,ACTION", grants nothing but reading. A single
// word, such as ECR Public's "aws", names no action.
func onlyReads(scope string) bool {
	colon := strings.LastIndex(scope, ":")
	return colon < 0 || !slices.ContainsFunc(strings.Split(scope[colon+1:], ","), func(action string) bool {
		return action != "pull" && !strings.HasSuffix(action, "_read")
	})
}
