package registry

import (
	"context"
	"errors"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
)

// slowKeychain calls itself before it answers. Like a helper program, it knows no context.
type slowKeychain func()

func (wait slowKeychain) Resolve(authn.Resource) (authn.Authenticator, error) {
	wait()
	return &authn.Basic{Username: "robot", Password: password}, nil
}

func TestAStoppedRequestWaitsForNoKeychain(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	answer := make(chan struct{})
	s := newSite(t, Options{Keychain: slowKeychain(func() {
		stop()
		<-answer
	})})
	if _, err := s.client.host(s.Host).logins.find(ctx, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	close(answer)
	login, err := s.client.Login(s.Host)
	s.succeeds(err)
	equal(s, "the next request's user", login.Username, "robot")
}
