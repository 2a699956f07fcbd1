// Package cloud signs in to ECR, Artifact Registry and ACR with the identity of the pod, machine or CI job that
// fixarch runs in. It needs no credential helper: each cloud's own library finds the identity. On ECR it also
// creates repositories.
package cloud

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/fixarch/fixarch/internal/ecrhost"
)

// Keychain has logins for the clouds' own registry hosts, and contacts nobody about any other host.
type Keychain struct {
	// client replaces the libraries' own in tests.
	client *http.Client
}

type provider struct {
	name  string
	has   func(host string) bool
	login func(k Keychain, ctx context.Context, host string) (authn.AuthConfig, error)
}

var (
	googleHost = regexp.MustCompile(
		`^([a-z0-9-]+-docker\.pkg\.dev|docker\.[a-z0-9-]+\.rep\.pkg\.dev|([a-z]+\.)?gcr\.io)$`)
	azureHost = regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9]+\.geo)?\.azurecr\.(io|cn|us)$`)
)

var providers = []provider{
	{"AWS", ecrhost.Is, Keychain.ecr},
	{"Google Cloud", googleHost.MatchString, Keychain.google},
	{"Azure", azureHost.MatchString, Keychain.azure},
}

// timeout bounds the search on a machine that is in no cloud, where a metadata address may never answer.
const timeout = 20 * time.Second

// Resolve implements authn.Keychain.
func (k Keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

// ResolveContext gives the login for a cloud's host. It fails if the workload has no identity in that cloud.
func (k Keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, p := range providers {
		if !p.has(target.RegistryStr()) {
			continue
		}
		login, err := p.login(k, ctx, target.RegistryStr())
		if err != nil {
			return nil, fmt.Errorf("no %s identity could sign in: %s", p.name, summary(err))
		}
		return authn.FromConfig(login), nil
	}
	return authn.Anonymous, nil
}

// tokenLike matches what could be a token or a key that a service has quoted back.
var tokenLike = regexp.MustCompile(`[\w+=~-][\w+=~.-]{31,}`)

// summary shortens a library's error, which can run to pages.
func summary(err error) string {
	const maxBytes = 400
	text := tokenLike.ReplaceAllString(strings.Join(strings.Fields(err.Error()), " "), "[redacted]")
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}
