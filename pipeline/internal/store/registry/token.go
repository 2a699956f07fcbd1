package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// errLoginIgnored stands for the anonymous token with which Harbor answers a wrong password.
var errLoginIgnored = &store.Error{
	Status: http.StatusUnauthorized, Message: "the token service does not accept the login", LoginRefused: true,
}

// tokenFor is fetchToken for a login that may be wrong.
func (h *host) tokenFor(
	ctx context.Context, a *account, challenge transport.Challenge, scopes []string,
) (header string, life time.Duration, err error) {
	try := func() (err error) {
		header, life, err = h.fetchToken(ctx, challenge, a.Login, scopes)
		return err
	}
	if a.Login == (Login{}) {
		if err = try(); refusesLogin(err) {
			a.doubt()
		}
		return header, life, err
	}
	err = a.signIn(ctx, func() error {
		if err := try(); err != nil || h.tokensNameNobody.Load() || !namesNobody(header) {
			return err
		}
		return errLoginIgnored
	}, func() error {
		// `docker login` asks for no scope.
		bare, _, err := h.fetchToken(ctx, challenge, a.Login, nil)
		if err == nil && namesNobody(header) && namesNobody(bare) {
			h.tokensNameNobody.Store(true)
		}
		return err
	})
	if errors.Is(err, errLoginIgnored) && a.now().wrong == nil {
		err = nil
	}
	return header, life, err
}

// namesNobody reports whether a token is a JWT with no subject.
func namesNobody(token string) bool {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct{ Sub string }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.Sub == ""
}

// fetchToken has go-containerregistry exchange a login for a token.
func (h *host) fetchToken(
	ctx context.Context, challenge transport.Challenge, login Login, scopes []string,
) (header string, life time.Duration, err error) {
	realm, err := url.Parse(challenge.Parameters["realm"])
	if err != nil || realm.Host == "" || realm.Scheme != "https" && realm.Scheme != "http" {
		return "", 0, errors.New("signing in: the registry names no usable token service")
	}
	if login != (Login{}) && !h.mayBePlain(realm) {
		return "", 0, fmt.Errorf("signing in: the token service at %w", errPlainCredentials(realm.Host))
	}
	service, err := name.NewRegistry(vouchedHost(realm, h.address))
	if err != nil {
		return "", 0, err
	}
	challenge.Insecure = true // mayBePlain has decided that
	sender := roundTripFunc(h.askTokenService)
	token, err := transport.Exchange(ctx, service, login.authenticator(), sender, scopes, &challenge)
	if err != nil {
		return "", 0, fmt.Errorf("signing in: %w", tokenError(ctx, err, realm.Host))
	}
	bearer := cmp.Or(token.Token, token.AccessToken)
	h.client.secrets.add(bearer)
	const defaultSeconds = 60
	return "Bearer " + bearer, time.Duration(cmp.Or(token.ExpiresIn, defaultSeconds)) * time.Second, nil
}

// vouchedHost is the one host at which the library allows a token service to have a private address. A mirror on
// a private network needs that for another port or machine. No registry needs it for a link-local address, which
// is where clouds keep their metadata.
func vouchedHost(realm *url.URL, registry string) string {
	if address, err := netip.ParseAddr(realm.Hostname()); err == nil && address.IsLinkLocalUnicast() {
		return registry
	}
	return realm.Host
}

// askTokenService sends the library's request under our watchdog, and with our rules for redirects.
func (h *host) askTokenService(in *http.Request) (*http.Response, error) {
	r := &request{method: in.Method, url: in.URL, header: in.Header, body: in.GetBody, size: in.ContentLength}
	response, err := h.exchange(in.Context(), r, in.Body, "")
	// After a 404, the library tries the older protocol.
	if err != nil || response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotFound {
		return response, err
	}
	defer discard(response)
	failure := h.statusError(response)
	failure.LoginRefused = true
	return nil, failure
}

// tokenError keeps none of the library's text, which quotes URLs and the service's answer.
func tokenError(ctx context.Context, err error, service string) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case store.AsError(err) != nil:
		return store.AsError(err)
	case errors.As(err, new(*transport.Error)): // not to be taken for a missing image
		return fmt.Errorf("the token service at %s answered 404 Not Found", service)
	}
	return &store.Error{Message: "the token service at " + service + " gave no token", Transient: true}
}

func errPlainCredentials(host string) error {
	return fmt.Errorf("%s uses plain HTTP, so the credentials were not sent: "+
		"mark that host `plain-http: true` under registries to allow it", host)
}
