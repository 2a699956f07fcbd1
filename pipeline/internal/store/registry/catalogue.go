package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Catalogue lists all of a host's repositories. near is the path that picks the credentials.
func (c *Client) Catalogue(ctx context.Context, hostName, near string) ([]string, error) {
	h := c.host(hostName)
	l := &listing{host: h, what: "repositories", seen: map[string]bool{}, distrustsShortPages: true}
	l.request = func(query url.Values) *request {
		return &request{
			method: http.MethodGet, path: strings.TrimSuffix("_catalog?"+query.Encode(), "?"),
			accept: []int{http.StatusOK}, slots: []*sched.Limiter{h.limiter},
			repository: near, scopes: []string{"registry:catalog:*"},
		}
	}
	err := l.readAll(ctx)
	switch {
	case err == nil:
		return l.names, nil
	case store.Refused(err):
		// The refusal must not pass for an image that is missing.
		return nil, fmt.Errorf("%s does not give its catalogue (%s): log in with an account that may list it, "+
			"or give each repository an entry of its own", hostName, err.Error())
	}
	return nil, fmt.Errorf("the catalogue of %s is not whole: %w", hostName, err)
}
