package registry

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/fixarch/fixarch/pipeline/internal/store/registry/credentials"
)

// Login is what a keychain holds for a registry.
type Login struct {
	Username, Password, IdentityToken, RegistryToken string
}

// Login finds the credentials for a host.
func (c *Client) Login(host string) (Login, error) {
	if host == "registry-1.docker.io" {
		host = "docker.io"
	}
	return c.host(host).logins.find(context.Background(), "")
}

// basic is the login as the Basic scheme encodes it, or "".
func (l Login) basic() string {
	if l.Username == "" && l.Password == "" {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(l.Username + ":" + l.Password))
}

func (l Login) authenticator() authn.Authenticator {
	return authn.FromConfig(authn.AuthConfig{Auth: l.basic(), IdentityToken: l.IdentityToken})
}

// logins finds one host's credentials. Answers are kept until the registry refuses one, since helpers can be slow.
type logins struct {
	host     string
	fallback authn.Keychain
	secrets  *secrets

	mu    sync.Mutex
	known map[string]Login // by repository
	// fallbackLogin serves every repository. After a failure the fallback is left alone until fallbackAfter,
	// because a cloud's metadata service can take seconds to show that it is not there.
	fallbackLogin Login
	fallbackAfter time.Time
	// skipped says why a keychain could not be used. That matters only if the registry then refuses.
	skipped error
}

func (l *logins) find(ctx context.Context, repository string) (Login, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if login, found := l.known[repository]; found {
		return login, nil
	}
	registry, err := name.NewRegistry(l.host)
	if err != nil {
		return Login{}, err
	}
	var target authn.Resource = registry
	if repository != "" {
		target = registry.Repo(repository)
	}
	login := l.askOptional(ctx, credentials.Environment{}, target)
	if login == (Login{}) {
		login, err = ask(ctx, credentials.Files{}, target)
	}
	if err != nil {
		return Login{}, err
	}
	if login == (Login{}) {
		login = l.askFallback(ctx, registry)
	}
	l.secrets.add(login.Password, login.IdentityToken, login.RegistryToken, login.basic())
	l.known[repository] = login
	return login, nil
}

func (l *logins) askFallback(ctx context.Context, registry name.Registry) Login {
	if l.fallback == nil || l.fallbackLogin != (Login{}) || time.Now().Before(l.fallbackAfter) {
		return l.fallbackLogin
	}
	l.fallbackLogin = l.askOptional(ctx, l.fallback, registry)
	if l.fallbackLogin == (Login{}) {
		l.fallbackAfter = time.Now().Add(time.Minute)
	}
	return l.fallbackLogin
}

// askOptional goes on without a keychain that fails: public images need no login.
func (l *logins) askOptional(ctx context.Context, keychain authn.Keychain, target authn.Resource) Login {
	login, err := ask(ctx, keychain, target)
	if err != nil {
		l.skipped = err
	}
	return login
}

func ask(ctx context.Context, keychain authn.Keychain, target authn.Resource) (Login, error) {
	authenticator, err := authn.Resolve(ctx, keychain, target)
	if err != nil {
		return Login{}, err
	}
	found, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return Login{}, err
	}
	return Login{found.Username, found.Password, found.IdentityToken, found.RegistryToken}, nil
}

func (l *logins) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.known)
	l.fallbackLogin = Login{}
}

// hint is a remark to put after a refusal, or "".
func (l *logins) hint() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.skipped == nil {
		return ""
	}
	return fmt.Sprintf(" (%v)", l.skipped)
}

// secrets are the passwords and tokens of a run, which a server may quote back in an error.
type secrets struct{ all sync.Map }

func (s *secrets) add(values ...string) {
	const minLength = 4 // anything shorter would blot out parts of ordinary words
	for _, value := range values {
		if len(value) >= minLength {
			s.all.Store(value, true)
			s.all.Store(url.QueryEscape(value), true)
		}
	}
}

func (s *secrets) redact(text string) string {
	for secret := range s.all.Range {
		text = strings.ReplaceAll(text, secret.(string), "[redacted]")
	}
	return text
}
