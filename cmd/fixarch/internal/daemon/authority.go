package daemon

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/fixarch/fixarch/internal/filter"
)

const (
	// lifeYears is long, since nobody behind a gap is reminded to renew.
	lifeYears = 10
	// clockSlack is for nodes that boot before they have the right time.
	clockSlack = 30 * 24 * time.Hour
)

// Authority is a folder with a CA, and with the certificate that it has issued to the registry.
type Authority string

// CAFile is what clients must trust.
func (a Authority) CAFile() string { return a.path("ca.crt") }

// CertFile is the registry's certificate.
func (a Authority) CertFile() string { return a.path("tls.crt") }

// KeyFile is the key of that.
func (a Authority) KeyFile() string { return a.path("tls.key") }

func (a Authority) caKeyFile() string { return a.path("ca.key") }

func (a Authority) path(name string) string { return filepath.Join(string(a), name) }

var hostPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?$`)

// ParseHost reads a name or an address by which clients reach the registry. A port is left out.
func ParseHost(given string) (string, error) {
	host := strings.ToLower(given)
	if bare, port, err := net.SplitHostPort(host); err == nil && strings.Trim(port, "0123456789") == "" {
		host = bare
	}
	if address := net.ParseIP(strings.Trim(host, "[]")); address != nil {
		return address.String(), nil
	}
	if !hostPattern.MatchString(host) {
		return "", fmt.Errorf("%q is not a host's name or address: write it like registry.example.com", given)
	}
	return host, nil
}

// Provide makes whichever files are missing. It issues a new certificate if the one that is there lacks a host, and
// never replaces the CA, which nodes trust. Where nothing is missing, it writes nothing and needs no ca.key.
func (a Authority) Provide(hosts []string, now time.Time) error {
	if a.covers(hosts, now) {
		return nil
	}
	if err := os.MkdirAll(string(a), 0o755); err != nil { //nolint:gosec // others read ca.crt
		return err
	}
	lock := flock.New(a.path(".fixarch.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("a certificate must be issued in %s: %w", a, err)
	}
	defer func() { _ = lock.Close() }()
	if a.covers(hosts, now) { // another copy was first
		return nil
	}
	return a.issue(hosts, now)
}

func (a Authority) covers(hosts []string, now time.Time) bool {
	leaf, err := readCertificate(a.CertFile())
	if err != nil || now.After(leaf.NotAfter) || !exists(a.KeyFile()) {
		return false
	}
	if ca, err := readCertificate(a.CAFile()); err != nil || leaf.CheckSignatureFrom(ca) != nil {
		return false
	}
	named := hostsOf(leaf)
	lacks := func(host string) bool { return !slices.Contains(named, host) && leaf.VerifyHostname(host) != nil }
	return !slices.ContainsFunc(hosts, lacks)
}

func hostsOf(leaf *x509.Certificate) []string {
	return slices.Concat(leaf.DNSNames, filter.Map(leaf.IPAddresses, net.IP.String))
}

func (a Authority) issue(hosts []string, now time.Time) error {
	earlier, err := readCertificate(a.CertFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if earlier == nil && !exists(a.CAFile()) {
		if err := a.createCA(now); err != nil {
			return err
		}
	}
	ca, err := tls.LoadX509KeyPair(a.CAFile(), a.caKeyFile())
	if err != nil {
		return fmt.Errorf("a certificate for %s must be issued, and the CA cannot be read (%w): "+
			"put ca.crt and ca.key back in %s, or name an empty folder", strings.Join(hosts, ", "), err, a)
	}
	if end := ca.Leaf.NotAfter; now.After(end) {
		return fmt.Errorf("the CA in %s expired on %s: name an empty folder, and give nodes its new CA", a, day(end))
	}
	if earlier != nil && earlier.CheckSignatureFrom(ca.Leaf) != nil {
		return fmt.Errorf("%s is not from the CA beside it, so it is not replaced: move it away", a.CertFile())
	}
	if earlier != nil {
		hosts = filter.AppendNew(hostsOf(earlier), hosts...) // other copies may go by those
	}
	key, err := provideKey(a.KeyFile())
	if err != nil {
		return err
	}
	leaf := leafFor(hosts, ca.Leaf, now)
	issued, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return err
	}
	return writeCertificate(a.CertFile(), issued)
}

func leafFor(hosts []string, ca *x509.Certificate, now time.Time) *x509.Certificate {
	leaf := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "fixarch serve"},
		NotBefore: now.Add(-clockSlack), NotAfter: ca.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, address)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	return leaf
}

func (a Authority) createCA(now time.Time) error {
	key, err := provideKey(a.caKeyFile())
	if err != nil {
		return err
	}
	ca := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "fixarch CA " + rand.Text()[:8]},
		NotBefore: now.Add(-clockSlack), NotAfter: now.AddDate(lifeYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	issued, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	if err != nil {
		return err
	}
	return writeCertificate(a.CAFile(), issued)
}
