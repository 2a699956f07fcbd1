package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

var urlQuery = regexp.MustCompile(`\?[^\s"]*=[^\s"]*`)

func (h *host) statusError(response *http.Response) *store.Error {
	const maxMessageBytes = 400
	status := response.StatusCode
	e := &store.Error{Status: status, Transient: transientStatus(status), RetryAfter: retryAfter(response)}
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
	_, sent, _ := strings.Cut(response.Request.Header.Get("Authorization"), " ")
	h.client.secrets.add(sent)
	e.Code, e.Message = h.client.secrets.redact(e.Code), h.client.secrets.redact(e.Message)
	e.Message = strings.Join(strings.Fields(urlQuery.ReplaceAllString(e.Message, "")), " ")
	e.Message = strings.ToValidUTF8(e.Message[:min(len(e.Message), maxMessageBytes)], "")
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
	e := &store.Error{Message: urlQuery.ReplaceAllString(err.Error(), ""), Err: err}
	// Readers would take these for the end of their content.
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		e.Message, e.Err = "the connection closed before the answer was whole", nil
	}
	operation, _ := errors.AsType[*net.OpError](err)
	tunnel, _ := errors.AsType[*tunnelError](err)
	switch {
	case tunnel != nil:
		e.Transient = transientStatus(tunnel.status)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		e.Message += "; for a private CA, set `ca` for the host under registries"
	case errors.Is(err, http.ErrSchemeMismatch):
		e.Message += "; if it has no TLS, set `plain-http: true` for the host under registries"
	case operation != nil && operation.Op == "remote error":
		e.Message += "; if it wants a client certificate, " +
			"set `client-cert` and `client-key` for the host under registries"
	case operation != nil && (operation.Op == "dial" || operation.Op == "proxyconnect"):
		e.Message += "; check the address, and HTTPS_PROXY and NO_PROXY"
		e.Transient, e.Unreachable = true, true
	default:
		e.Transient = !errors.Is(err, errRedirect)
	}
	return e
}

var errWebPage = errors.New("a web page")

// isWebPage reports whether a proxy or a sign-in page has answered in the registry's place, with a status that
// would pass for success. A blob may itself be a web page.
func isWebPage(response *http.Response, blob *ocispec.Descriptor) bool {
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") {
		return false
	}
	if blob != nil && (response.ContentLength == blob.Size || strings.Contains(blob.MediaType, "html")) {
		return false
	}
	return response.Header.Get("Docker-Content-Digest") == ""
}

func webPageError(response *http.Response) error {
	return &store.Error{Err: errWebPage, Message: response.Request.URL.Host +
		" sent a web page in place of the registry's answer; check the address, and for a proxy or a sign-in page"}
}
