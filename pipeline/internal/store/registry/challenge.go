package registry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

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
