package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// transports holds the connections of a run, by the TLS settings that they need.
type transports struct {
	// connections bounds the sockets of a run, to whichever host and with whichever TLS settings.
	connections *sched.Limiter
	plain       *http.Transport
	// own has a host's CA and client certificate; caOnly has its CA alone.
	own, caOnly map[string]*http.Transport
}

func newTransports(registries []config.Registry, maxConnections int) (*transports, error) {
	t := &transports{own: map[string]*http.Transport{}, caOnly: map[string]*http.Transport{}}
	t.connections = sched.NewLimiter(maxConnections)
	t.plain = t.newTransport(nil, nil)
	for _, r := range registries {
		var roots *x509.CertPool
		var certificates []tls.Certificate
		if r.CA != "" {
			pem, err := os.ReadFile(r.CA)
			if err != nil {
				return nil, fmt.Errorf("ca of %s: %w", r.Host, err)
			}
			roots, err = x509.SystemCertPool()
			if err != nil {
				roots = x509.NewCertPool()
			}
			if !roots.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("ca of %s: %s holds no PEM certificate; "+
					"convert a DER file with `openssl x509 -inform der`", r.Host, r.CA)
			}
			t.caOnly[r.Host] = t.newTransport(roots, nil)
		}
		if r.ClientCert != "" {
			certificate, err := tls.LoadX509KeyPair(r.ClientCert, r.ClientKey)
			if err != nil {
				return nil, fmt.Errorf("client-cert and client-key of %s: %w", r.Host, err)
			}
			certificates = append(certificates, certificate)
		}
		if roots != nil || certificates != nil {
			t.own[r.Host] = t.newTransport(roots, certificates)
		}
	}
	return t, nil
}

// newTransport stays with HTTP/1.1: many connections fill a long link better than one.
func (t *transports) newTransport(roots *x509.CertPool, certificates []tls.Certificate) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: checkTunnel,
		DialContext:            t.dial,
		TLSClientConfig: &tls.Config{
			RootCAs: roots, Certificates: certificates, MinVersion: tls.VersionTLS12,
			ClientSessionCache: tls.NewLRUClientSessionCache(0),
		},
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 256,
		DisableCompression:  true,
	}
}

func (t *transports) closeIdle() {
	t.plain.CloseIdleConnections()
	for _, group := range []map[string]*http.Transport{t.own, t.caOnly} {
		for _, transport := range group {
			transport.CloseIdleConnections()
		}
	}
}

// hostTransport serves one registry. Its token service and its storage usually
// share its CA, so they inherit that, but never its client certificate.
type hostTransport struct {
	all           *transports
	name, address string
}

// RoundTrip refuses a redirect that cannot be parsed. Go's client would quote all of its address, which may be signed.
func (h hostTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := h.transportFor(r.URL.Host).RoundTrip(r)
	if err != nil || response.StatusCode/100 != 3 {
		return response, err
	}
	if _, err := r.URL.Parse(response.Header.Get("Location")); err != nil {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%w whose Location header is not a valid URL", errRedirect)
	}
	return response, nil
}

func (h hostTransport) transportFor(name string) *http.Transport {
	if name == h.address {
		name = h.name
	}
	return cmp.Or(h.all.own[name], h.all.caOnly[h.name], h.all.plain)
}

func hostname(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

func sameOrigin(a, b *url.URL) bool {
	defaults := map[string]string{"http": "80", "https": "443"}
	port := func(u *url.URL) string { return cmp.Or(u.Port(), defaults[u.Scheme]) }
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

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

func (t *transports) dial(ctx context.Context, network, address string) (net.Conn, error) {
	release, err := t.awaitConnection(ctx)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		release()
		return nil, err
	}
	return &countedConn{conn, release}, nil
}

// awaitConnection closes idle connections while it waits, since they may be another host's.
func (t *transports) awaitConnection(ctx context.Context) (release func(), err error) {
	for {
		briefly, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		release, err := t.connections.Acquire(briefly)
		cancel()
		if err == nil || ctx.Err() != nil {
			return release, err
		}
		t.closeIdle()
	}
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
