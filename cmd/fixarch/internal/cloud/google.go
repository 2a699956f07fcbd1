package cloud

import (
	"context"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/fixarch/fixarch/internal/await"
)

// google uses Application Default Credentials, whose access token is the password.
func (k Keychain) google(ctx context.Context, _ string) (authn.AuthConfig, error) {
	if k.client != nil {
		ctx = context.WithValue(ctx, oauth2.HTTPClient, k.client)
	}
	// The library's requests to the metadata service do not watch the context.
	token, err := await.Result(ctx, func() (*oauth2.Token, error) { return googleToken(ctx) })
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}

func googleToken(ctx context.Context) (*oauth2.Token, error) {
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return nil, err
	}
	return source.Token()
}
