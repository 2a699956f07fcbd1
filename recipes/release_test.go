package recipes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/platforms"
)

var s390x = platforms.Platform{OS: "linux", Architecture: "s390x"}

// releasePage answers with a checksum line for each file that it lists, and with status for anything else.
func releasePage(t *testing.T, status int, listed map[string]string) string {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, found := listed[r.URL.Path]; found {
			_, _ = fmt.Fprintf(w, "%s  %s\n", strings.Repeat("0", 64), file)
		} else {
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(page.Close)
	return page.URL
}

func planAndFetch(t *testing.T, settings Settings) error {
	build, err := Plan(t.Context(), Request{Settings: settings, Tag: "v1.2.3", Platform: s390x})
	if err != nil {
		return err
	}
	return build.Fetch(t.Context(), &http.Client{Transport: &http.Transport{}}, t.TempDir())
}

// ErrUnsupported is what lets an optional platform be left out.
func TestOnlyAMissingArchiveMakesAPlatformUnsupported(t *testing.T) {
	const etcdSums, coreDNSArchive = "/v1.2.3/SHA256SUMS", "coredns_1.2.3_linux_s390x.tgz"
	const coreDNSSum = "/v1.2.3/" + coreDNSArchive + ".sha256"
	for _, c := range []struct {
		what, recipe string
		status       int
		listed       map[string]string
		unsupported  bool
	}{
		{"not listed", "etcd", 404, map[string]string{etcdSums: "etcd-v1.2.3-linux-amd64.tar.gz"}, true},
		{"listed and absent", "etcd", 404, map[string]string{etcdSums: "etcd-v1.2.3-linux-s390x.tar.gz"}, true},
		{"no such release", "etcd", 404, nil, false},
		{"no checksum file", "coredns", 404, nil, true},
		{"only its checksum", "coredns", 404, map[string]string{coreDNSSum: coreDNSArchive}, true},
		{"refused", "coredns", 403, nil, false},
	} {
		err := planAndFetch(t, Settings{Name: c.recipe, Releases: releasePage(t, c.status, c.listed)})
		if err == nil || errors.Is(err, ErrUnsupported) != c.unsupported {
			t.Errorf("%s, %s: got %v", c.recipe, c.what, err)
		}
	}
}

// Upstream's checksum file may have been made of an archive that was damaged already.
func TestAnArchiveIsReadToItsOwnChecksum(t *testing.T) {
	archive := fixture.Gzip(fixture.Tar(fixture.Program("coredns", []byte("the program"))))
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, isSum := strings.CutSuffix(r.URL.Path, ".sha256"); isSum {
			_, _ = fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(archive), name)
		} else {
			_, _ = w.Write(archive)
		}
	}))
	t.Cleanup(page.Close)
	fixture.Check(planAndFetch(t, Settings{Name: "coredns", Releases: page.URL}))
	archive[len(archive)-6] ^= 1
	err := planAndFetch(t, Settings{Name: "coredns", Releases: page.URL})
	if err == nil || !strings.Contains(err.Error(), "corrupt") || errors.Is(err, ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
