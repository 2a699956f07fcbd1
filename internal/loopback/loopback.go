// Package loopback says which hosts are this machine, and so may be reached without TLS.
package loopback

import (
	"net/netip"
	"net/url"
)

// Is reports whether a host, with or without a port, is this machine. It asks no resolver.
func Is(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
