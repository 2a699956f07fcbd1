package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// tunnelError is a proxy's refusal to connect. Go's own error for it is the bare text of the status.
type tunnelError struct {
	proxy  string
	status int
}

func (e *tunnelError) Error() string {
	return fmt.Sprintf("the proxy %s answered %d %s; check HTTPS_PROXY and NO_PROXY, and that it allows the host",
		e.proxy, e.status, http.StatusText(e.status))
}

func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return &tunnelError{proxy.Host, response.StatusCode}
}
