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

	"github.com/fixarch/fixarch/internal/await"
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
	found, err := c.host(host).logins.find(context.Background(), "")
	if err != nil {
		return Login{}, err
	}
	return found.Login, nil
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

	mu       sync.Mutex
	known    map[string]answer // by repository
	accounts map[Login]*account
	// fromFallback serves every repository. After a failure the fallback is left alone until fallbackAfter,
	// because a cloud's metadata service can take seconds to show that it is not there.
	fromFallback  answer
	fallbackAfter time.Time
	// skipped says why a keychain could not be used. That matters only if the registry then refuses.
	skipped error
}

// answer is what the keychains said at one time. Its zero value is that they have not been asked.
type answer struct {
	account *account
	at      time.Time
	// doubts is the account's count at that time.
	doubts int
	// replaces means that the answer before it was refused.
	replaces bool
}

// holds reports whether asking again is needless. A keychain may make up a new password each time, so if even the
// replacement never worked, it is asked only now and then.
func (a answer) holds() bool {
	if a.account == nil {
		return false
	}
	now := a.account.now()
	if time.Since(a.at) > time.Minute {
		return now.doubts == a.doubts && now.wrong == nil
	}
	signsIn := a.account.Login != (Login{}) && a.account.RegistryToken == ""
	return now.doubts == a.doubts || signsIn && a.replaces && !now.worked
}

// answerAfter gives each login one account, whichever repository it is for.
func (l *logins) answerAfter(earlier answer, login Login) answer {
	if l.accounts[login] == nil {
		l.accounts[login] = newAccount(login)
		l.secrets.add(login.Password, login.IdentityToken, login.RegistryToken, login.basic())
	}
	found := l.accounts[login]
	return answer{account: found, at: time.Now(), doubts: found.now().doubts, replaces: earlier.account != nil}
}

func (l *logins) find(ctx context.Context, repository string) (*account, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.known[repository]; known.holds() {
		return known.account, nil
	}
	registry, err := name.NewRegistry(l.host)
	if err != nil {
		return nil, err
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
		return nil, err
	}
	if login == (Login{}) {
		login = l.askFallback(ctx, registry)
	}
	// A keychain that was not waited for may well have a login.
	if login == (Login{}) && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l.known[repository] = l.answerAfter(l.known[repository], login)
	return l.known[repository].account, nil
}

func (l *logins) askFallback(ctx context.Context, registry name.Registry) Login {
	switch {
	case l.fallback == nil || time.Now().Before(l.fallbackAfter):
		return Login{}
	case l.fromFallback.holds():
		return l.fromFallback.account.Login
	}
	login := l.askOptional(ctx, l.fallback, registry)
	if login != (Login{}) {
		l.fromFallback = l.answerAfter(l.fromFallback, login)
	} else if ctx.Err() == nil {
		l.fallbackAfter = time.Now().Add(time.Minute)
	}
	return login
}

// askOptional goes on without a keychain that fails: public images need no login.
func (l *logins) askOptional(ctx context.Context, keychain authn.Keychain, target authn.Resource) Login {
	login, err := ask(ctx, keychain, target)
	if err != nil && ctx.Err() == nil {
		l.skipped = err
	}
	return login
}

// ask returns once ctx ends, although a helper program cannot be stopped.
func ask(ctx context.Context, keychain authn.Keychain, target authn.Resource) (Login, error) {
	return await.Result(ctx, func() (Login, error) { return resolveLogin(ctx, keychain, target) })
}

func resolveLogin(ctx context.Context, keychain authn.Keychain, target authn.Resource) (Login, error) {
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

// skip notes why requests go without a login.
func (l *logins) skip(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skipped = why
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
