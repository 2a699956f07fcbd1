package store

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Error is a failed exchange with a host. Status is 0 if there was no answer.
// It never holds a URL, whose query may be a secret.
type Error struct {
	Status        int
	Code, Message string

	cause                  error
	transient, unreachable bool
	retryAfter             time.Duration
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	text := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	if said := strings.TrimSpace(e.Code + " " + e.Message); said != "" {
		text += " (" + said + ")"
	}
	return text
}

func (e *Error) Unwrap() error { return e.cause }

// Is lets callers ask for ErrNotFound and ErrDenied.
func (e *Error) Is(target error) bool {
	return target == ErrNotFound && e.Status == http.StatusNotFound ||
		target == ErrDenied && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
}

func asError(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return e
}

// Refused reports whether a host answered, and asking again would not help.
func Refused(err error) bool {
	e := asError(err)
	return e != nil && e.Status >= http.StatusBadRequest && !e.transient
}

func hasStatus(err error, status int) bool {
	e := asError(err)
	return e != nil && e.Status == status
}

var urlQuery = regexp.MustCompile(`\?[^\s"]*=[^\s"]*`)

func statusError(response *http.Response) *Error {
	e := &Error{Status: response.StatusCode, transient: transientStatus(response.StatusCode), retryAfter: retryAfter(response)}
	raw, _ := io.ReadAll(io.LimitReader(response.Body, 8<<10))
	var body struct {
		Errors []struct {
			Code, Message string
			Detail        json.RawMessage
		}
	}
	// After a redirect the body is a storage service's, and may quote the signed request.
	switch redirected := response.Request.Response != nil; {
	case json.Unmarshal(raw, &body) == nil && len(body.Errors) > 0:
		var detail string
		_ = json.Unmarshal(body.Errors[0].Detail, &detail) // only text details help a reader
		e.Code, e.Message = body.Errors[0].Code, body.Errors[0].Message+" "+detail
	case redirected:
		e.Message = "from " + response.Request.URL.Host
	case !strings.Contains(string(raw), "<"):
		e.Message = string(raw)
	}
	if _, secret, _ := strings.Cut(response.Request.Header.Get("Authorization"), " "); secret != "" {
		e.Message = strings.ReplaceAll(e.Message, secret, "[redacted]")
	}
	e.Message = strings.Join(strings.Fields(urlQuery.ReplaceAllString(e.Message, "")), " ")
	e.Message = strings.ToValidUTF8(e.Message[:min(len(e.Message), 300)], "")
	return e
}

func networkError(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, errStalled) {
		err = cause
	} else if cause != nil {
		return cause
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	e := &Error{Message: urlQuery.ReplaceAllString(err.Error(), ""), cause: err}
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		e.Message += "; for a private CA, set `ca` for the host under registries"
	case errors.Is(err, http.ErrSchemeMismatch):
		e.Message += "; if it has no TLS, set `plain-http: true` for the host under registries"
	case operation != nil && operation.Op == "remote error":
		e.Message += "; if it wants a client certificate, set `client-cert` and `client-key` for the host under registries"
	case operation != nil && (operation.Op == "dial" || operation.Op == "proxyconnect"):
		e.Message += "; check the address, and HTTPS_PROXY and NO_PROXY"
		e.transient, e.unreachable = true, true
	default:
		e.transient = !errors.Is(err, errRedirect)
	}
	return e
}

var immutableWords = regexp.MustCompile(`(?i)immutab|does not allow updating|operation is disallowed`)

// advice gives the next step for what registries are known to answer.
func advice(err error, host, ref string, writing bool) string {
	e := asError(err)
	switch {
	case e == nil || e.Status == 0:
		return ""
	case writing && immutableWords.MatchString(e.Code+e.Message) && strings.HasPrefix(ref, "sha256-"):
		return "a new name or key must rewrite this tag: exempt sha256-* tags from the registry's immutability rule"
	case writing && immutableWords.MatchString(e.Code+e.Message):
		return "the tag is immutable: publish under another name, set `overwrite: false`, or lift the rule"
	case e.Status == http.StatusPreconditionFailed:
		return "the registry hides manifests that are not signed: sign or delete this one, or suspend that policy for one run"
	case writing && (e.Code == "NAME_UNKNOWN" || strings.Contains(e.Message, "project") && strings.Contains(e.Message, "not found")):
		return "create the repository or project first, or let the registry create it on push"
	case writing && e.Code == "NAME_INVALID":
		return "if the registry allows no nested paths, set `flatten: true`"
	case writing && e.Status == http.StatusUnsupportedMediaType:
		return "the registry refuses this media type; zot needs docker2s2 in its compat setting"
	case writing && errors.Is(e, ErrDenied) && strings.HasPrefix(ref, "sha256-"):
		return "the account must be allowed to write and rewrite sha256-* tags"
	case writing && errors.Is(e, ErrDenied):
		return "run `docker login " + host + "` with an account that may push there"
	case errors.Is(e, ErrDenied):
		return "check the name, and run `docker login " + host + "` with an account that may read it"
	}
	return ""
}
