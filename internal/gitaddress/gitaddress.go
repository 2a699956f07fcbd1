// Package gitaddress checks the URLs that fixarch hands to git, which makes its own requests.
package gitaddress

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/internal/loopback"
	"github.com/fixarch/fixarch/internal/redact"
)

var userinfo = regexp.MustCompile(`^(\w+://)[^/?#\s]*@`)

// Check refuses an HTTP address, with an optional #ref, whose credentials would not stay private. plainHTTP has the
// hosts, beside loopback, that may get them without TLS. Any other text passes.
func Check(source string, plainHTTP []string) error {
	scheme, _, isURL := strings.Cut(strings.ToLower(source), "://")
	if !isURL || scheme != "http" && scheme != "https" {
		return nil
	}
	address, _, _ := strings.Cut(source, "#")
	// Git takes a password with characters that net/url would want escaped, so only the rest is parsed.
	public, err := url.Parse(userinfo.ReplaceAllString(address, "$1"))
	switch {
	case err != nil: // nothing says where its password ends, so none of it is shown
		return errors.New("the git URL is not valid: write any / ? or # in its password as %2F, %3F or %23")
	case scheme == "https", redact.URLs(address) == address, loopback.Is(public.Host):
	case !slices.Contains(plainHTTP, public.Host):
		return fmt.Errorf("the credentials in the git URL would go to %s without TLS: "+
			"use https, or give that host `plain-http: true` under `registries`", public.Host)
	}
	return nil
}
