package git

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

// userinfo may hold characters that git takes and net/url does not.
var userinfo = regexp.MustCompile(`^([^/]+://)[^/?#\s]*@`)

// CheckAddress refuses a URL, with an optional #ref, whose credentials would not stay private, since git makes its
// own requests. plainHTTP has the hosts, beside loopback, that may get them without TLS. Any other text passes.
func CheckAddress(source string, plainHTTP []string) error {
	scheme, _, isURL := strings.Cut(strings.ToLower(source), "://")
	isHTTP := scheme == "http" || scheme == "https"
	if !isURL || !isHTTP && !strings.Contains(source, "@") {
		return nil
	}
	address, _, _ := strings.Cut(source, "#")
	public, err := url.Parse(userinfo.ReplaceAllString(address, "$1"))
	if err != nil { // nothing says where its password ends, so none of it is shown
		return errors.New("the git URL is not valid: write any / ? or # in its password as %2F, %3F or %23")
	}
	inTheClear := scheme == "http" && redact.URLs(address) != address
	if inTheClear && !loopback.Is(public.Host) && !slices.Contains(plainHTTP, public.Host) {
		return fmt.Errorf("the credentials in the git URL would go to %s without TLS: "+
			"use https, or give that host `plain-http: true` under `registries`", public.Host)
	}
	return nil
}
