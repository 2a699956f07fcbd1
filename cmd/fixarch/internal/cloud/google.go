package cloud

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// google uses Application Default Credentials, whose access token is the password.
func (k Keychain) google(ctx context.Context, _ string) (authn.AuthConfig, error) {
	if k.client != nil {
		ctx = context.WithValue(ctx, oauth2.HTTPClient, k.client)
	}
	// The library's requests to the metadata service do not watch the context.
	var token *oauth2.Token
	done := make(chan error, 1)
	go func() {
		var err error
		token, err = googleToken(ctx)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return authn.AuthConfig{}, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return authn.AuthConfig{}, err
		}
		return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
	}
}

func googleToken(ctx context.Context) (*oauth2.Token, error) {
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return nil, err
	}
	return source.Token()
}
