package daemon

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func newAuthority(t *testing.T, hosts ...string) Authority {
	a := Authority(filepath.Join(t.TempDir(), "tls"))
	Check(a.Provide(hosts, time.Now()))
	return a
}

func expectTrusted(t *testing.T, leaf *x509.Certificate, ca []byte, hosts ...string) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	for _, host := range hosts {
		behind := time.Now().Add(-24 * time.Hour)
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: behind}); err != nil {
			t.Error(err)
		}
	}
}

func TestTheCAIsMadeOnceAndKept(t *testing.T) {
	a := newAuthority(t, "registry.example", "10.0.0.1")
	ca, first := Must(os.ReadFile(a.CAFile())), Must(os.ReadFile(a.CertFile()))
	for _, key := range []string{a.KeyFile(), a.caKeyFile()} {
		if mode := Must(os.Stat(key)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has the mode %o", key, mode)
		}
	}
	served := Must(ReadCertificate(a.CertFile(), a.KeyFile(), quietLog(t)))
	Check(a.Provide([]string{"10.0.0.1"}, time.Now()))
	if !bytes.Equal(first, Must(os.ReadFile(a.CertFile()))) {
		t.Error("the certificate was issued again")
	}
	Check(a.Provide([]string{"::1"}, time.Now()))
	expectTrusted(t, Must(served.get(nil)).Leaf, ca, "registry.example", "10.0.0.1", "::1")

	Check(os.WriteFile(a.KeyFile(), []byte("half a renewal"), 0o600))
	expectTrusted(t, Must(served.get(nil)).Leaf, ca, "::1")
}

func TestCopiesThatStartTogetherShareOneCA(t *testing.T) {
	a, hosts := Authority(t.TempDir()), []string{"a.example", "b.example", "c.example", "d.example"}
	var copies errgroup.Group
	for _, host := range hosts {
		copies.Go(func() error { return a.Provide([]string{host}, time.Now()) })
	}
	Check(copies.Wait())
	served := Must(ReadCertificate(a.CertFile(), a.KeyFile(), quietLog(t)))
	expectTrusted(t, Must(served.get(nil)).Leaf, Must(os.ReadFile(a.CAFile())), hosts...)
}

func TestNothingThatNodesTrustIsReplaced(t *testing.T) {
	for want, spoil := range map[string]func(a Authority) time.Time{
		"put ca.crt and ca.key back": func(a Authority) time.Time {
			Check(os.Remove(a.caKeyFile()))
			Check(a.Provide([]string{"old.example"}, time.Now())) // the CA's key may be kept elsewhere
			return time.Now()
		},
		"not from the CA beside it": func(a Authority) time.Time {
			Check(os.Rename(newAuthority(t, "old.example").CertFile(), a.CertFile()))
			return time.Now()
		},
		"the CA cannot be read": func(a Authority) time.Time {
			Check(os.Rename(newAuthority(t, "old.example").CAFile(), a.CAFile()))
			if a.Provide([]string{"old.example"}, time.Now()) == nil {
				t.Error("a CA that has not issued the certificate is taken")
			}
			return time.Now()
		},
		"expired on": func(Authority) time.Time { return time.Now().AddDate(lifeYears, 0, 1) },
	} {
		a := newAuthority(t, "old.example")
		now := spoil(a)
		files := func() string { return string(Must(os.ReadFile(a.CAFile()))) + string(Must(os.ReadFile(a.CertFile()))) }
		before := files()
		if err := a.Provide([]string{"new.example"}, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if files() != before {
			t.Errorf("%s: a certificate was replaced", want)
		}
	}
}

func TestParseHost(t *testing.T) {
	for given, want := range map[string]string{
		"Registry.Example": "registry.example", "node:5000": "node", "[::1]:443": "::1", "::1": "::1",
		"*.example.com": "*.example.com", "": "", "https://node": "", "node/k8s": "", "node:5000/k8s": "", "a b": "",
	} {
		if got, err := ParseHost(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", given, got, err, want)
		}
	}
}
