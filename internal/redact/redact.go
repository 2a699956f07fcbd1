// Package redact takes credentials out of addresses, before they are shown or kept. A user's name, a password and
// a query may each be a token.
package redact

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// URL is one address without its user, its password and its query. Text that is no address stays as it is.
// Locks keep hashes of what it gives for a valid URL.
func URL(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return malformed(address)
	}
	if u.Host == "" {
		return URLs(address)
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

// malformed keeps only what can be neither a password nor a query, however the address was meant.
func malformed(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		return address
	}
	rest, query, _ := strings.Cut(rest, "?")
	if strings.Contains(query, "@") {
		return scheme + "://..."
	}
	return scheme + "://" + rest[strings.LastIndex(rest, "@")+1:]
}

const (
	scheme = `[a-zA-Z][a-zA-Z0-9+.-]*://`
	// restOfQuote is what %q writes after its opening mark.
	restOfQuote = `(?:[^"\\]|\\.)*"`
	// unescapedLogin is a user with a password in which / ? or # was not escaped. It is no host, for lack of a port.
	unescapedLogin = `[^/?#@:\[\s]*:(?:\d*[^\d/?#@\s][^/?#@\s]*)?[/?#]\S*@`
)

var (
	// unparsed finds where net/http and net/url quote an address that they cannot parse, or a piece of it.
	// It may be relative, and nothing says which part of it is secret.
	unparsed = regexp.MustCompile(
		`(Location header |\bparse |invalid port |invalid URL escape |ParseAddr\()"` + restOfQuote)
	userinfo    = regexp.MustCompile(scheme + `(?:` + unescapedLogin + `|[^/?#\s]*@)`)
	sshLogin    = regexp.MustCompile(`^(?:git\+)?ssh://[^:]*@$`)
	quotedQuery = regexp.MustCompile(`("` + scheme + `[^?"]*)\?` + restOfQuote)
	query       = regexp.MustCompile(`(` + scheme + `[^?#\s"]*)\?[^#\s]*`)
)

// URLs is a text without the user, the password and the query of each address in it. An SSH login that has no
// password stays, since SSH takes no token there.
func URLs(text string) string {
	text = unparsed.ReplaceAllString(text, `$1"..."`)
	text = userinfo.ReplaceAllStringFunc(text, func(found string) string {
		if sshLogin.MatchString(found) {
			return found
		}
		scheme, _, _ := strings.Cut(found, "://")
		return scheme + "://"
	})
	text = quotedQuery.ReplaceAllString(text, `$1"`)
	return query.ReplaceAllString(text, "$1")
}

// Error is err with its text passed through URLs. errors.Is and errors.As see through it, and nil stays nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return redactedError{err}
}

// Request is the cause of an error from an http.Client, passed through Error. It leaves out the address at which the
// redirects ended, since a storage service may have its token in the path.
func Request(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return Error(err)
}

type redactedError struct{ cause error }

func (e redactedError) Error() string { return URLs(e.cause.Error()) }
func (e redactedError) Unwrap() error { return e.cause }
