// Package daemon is what serve needs around its registry: TLS, passwords, limits, a log, and a clean stop.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

// HealthPath needs no password.
const HealthPath = "/healthz"

const (
	// requestTime covers the TLS handshake and a whole request, which in a pull is only headers.
	requestTime = 10 * time.Second
	idleTime    = time.Minute
	// stopTime is what the pulls under way are given. It is less than Kubernetes and systemd wait by default.
	stopTime       = 25 * time.Second
	maxHeaderBytes = 32 << 10
)

// Registry is what is served.
type Registry interface {
	http.Handler
	Health() error
}

// Settings say how a registry is served.
type Settings struct {
	// Certificate is nil for plain HTTP, and Passwords where none is asked for.
	Certificate *Certificate
	Passwords   *Passwords

	MaxConnections int
	// StallTimeout ends an answer that its client has stopped reading.
	StallTimeout time.Duration

	Log     *Log
	Verbose bool
}

// Serve answers until the context ends, and then lets the pulls that are under way finish.
func Serve(ctx context.Context, listener net.Listener, registry Registry, s Settings) error {
	server := &http.Server{
		Handler:           s.handler(registry),
		ReadHeaderTimeout: min(requestTime, s.StallTimeout), ReadTimeout: min(requestTime, s.StallTimeout),
		WriteTimeout: s.StallTimeout, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	if s.Verbose {
		server.ErrorLog = log.New(s.Log, "", 0)
	}
	server.ConnState = (&crowd{server: server, limit: s.MaxConnections}).track
	listener = netutil.LimitListener(listener, s.MaxConnections)
	if s.Certificate != nil {
		// HTTP/2 is not offered, so that the limit on connections is also one on requests.
		settings := &tls.Config{GetCertificate: s.Certificate.get, MinVersion: tls.VersionTLS12}
		listener = tls.NewListener(listener, settings)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	if server.Shutdown(stopping) != nil {
		s.Log.Print(fmt.Sprintf("warning: pulls that had not ended within %s were cut off", stopTime))
		_ = server.Close()
	}
	return nil
}

// crowd keeps connections that ask for nothing from holding the places of clients that wait.
type crowd struct {
	server *http.Server
	limit  int

	mu   sync.Mutex
	open int
}

func (c *crowd) track(_ net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		c.open++
	case http.StateClosed:
		c.open--
	default:
		return
	}
	c.server.SetKeepAlivesEnabled(c.open < c.limit) // turning them off closes the idle connections
}
