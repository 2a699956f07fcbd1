package registry

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// logged tells Options.Requests of each request that passes, redirects included.
func (c *Client) logged(next http.RoundTripper) http.RoundTripper {
	if c.options.Requests == nil {
		return next
	}
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		start := time.Now()
		response, err := next.RoundTrip(r)
		outcome := "no answer"
		if err == nil {
			outcome = fmt.Sprint(response.StatusCode)
		}
		took := time.Since(start).Round(time.Millisecond)
		c.options.Requests(c.secrets.redact(fmt.Sprintf("%s %s: %s in %s", r.Method, publicURL(r), outcome, took)))
		return response, err
	})
}

var (
	apiPath     = regexp.MustCompile(`^/v2/.+/(manifests/[^/]+|blobs/sha\d+:[0-9a-f]+|tags/list|referrers/[^/]+)$`)
	uploadsPath = regexp.MustCompile(`^/v2/.+/blobs/uploads/`)
	publicKeys  = []string{"digest", "from", "last", "mount", "n", "scope", "service"}
)

// publicURL shows only what is known to be no secret. The addresses of upload sessions and of storage services
// grant access by themselves, in their path or their query.
func publicURL(r *http.Request) string {
	shown := url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: r.URL.Path}
	givenByServer := r.Response != nil || r.Method == http.MethodPut
	if givenByServer && !apiPath.MatchString(shown.Path) {
		shown.Path = uploadsPath.FindString(shown.Path) + "..."
	}
	query := url.Values{}
	for key, values := range r.URL.Query() {
		if slices.Contains(publicKeys, key) {
			query[key] = values
		}
	}
	shown.RawQuery = readable.Replace(query.Encode())
	return shown.String()
}

var readable = strings.NewReplacer("%3A", ":", "%2F", "/", "%2C", ",")
