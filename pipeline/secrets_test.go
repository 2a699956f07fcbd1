package pipeline_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/fixarch/fixarch/pipeline"
)

func TestAFailedRebuildShowsNoSecret(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/redirect"):
			http.Redirect(w, r, "/loop?signature=SECRET", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, "/loop"):
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		case strings.HasPrefix(r.URL.Path, "/absent"):
			w.WriteHeader(http.StatusNotFound)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(refusing.Close)
	for i, recipe := range []string{
		"name: etcd, releases: 'http://robot:SECRET@HOST/refused'",
		"name: coredns, releases: 'http://robot:SECRET@HOST/absent'",
		"name: etcd, releases: 'http://HOST/refused?token=SECRET'",
		"name: etcd, releases: 'http://HOST/redirect'",
		"name: etcd, source: 'http://SECRET@HOST/refused.git'",
		"context: 'http://robot:SECRET@HOST/refused.git#main'",
		"context: 'http://HOST/absent.git?token=SECRET'",
		// Passwords that were not escaped.
		"context: 'http://robot:a%SECRET@HOST/refused.git'",
		"context: 'http://robot:SECRET/SECRET@HOST/refused.git'",
		"context: 'http://robot:SECRET#SECRET@HOST/refused.git'",
	} {
		// The name of a test is in the path of its folder, which reports show.
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			w := newWorld(t)
			w.up.Push("app:v1.2.3", withWrongBinary("1"))
			recipe := strings.ReplaceAll(recipe, "HOST", refusing.Listener.Addr().String())
			w.config("images: {source: '${UP}/app:v1.2.3', platforms: [arm64], recipe: {" + recipe + "}}")
			var events sync.Map
			w.options.Events = func(e pipeline.Event) { events.Store(e.Text, true) }
			result := w.publish()
			equal(w, "passed", result.passed(), false)
			lock, _ := os.ReadFile(w.options.Lock)
			shown := result.String() + string(lock)
			for text := range events.Range {
				shown += fmt.Sprintln(text)
			}
			w.has(shown, "rebuilding linux/arm64")
			w.lacks(shown, "SECRET")
		})
	}
}

func TestGitIsGivenNoPasswordForPlainHTTP(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", withWrongBinary("1"))
	// With a commit in the address, a plan does not run git.
	entry := "images: {source: '${UP}/app:1', recipe: {context: 'http://robot:SECRET@git.invalid/app#" +
		strings.Repeat("0", 40) + "'}}"
	w.config(entry)
	refused := w.plan()
	equal(w, "passed", refused.passed(), false)
	w.has(refused.String(), "plain-http", "git.invalid")
	w.lacks(refused.String(), "SECRET")
	w.config("registries: {host: git.invalid, plain-http: true}", entry)
	w.plan().ok()

	w.config("images: {source: '${UP}/app:1',",
		"  patch: {files: {/app: {go: {source: 'http://robot:SECRET@git.invalid/app#v1'}}}}}")
	w.has(w.plan().String(), "plain-http")
}

func TestADownloadsRedirectThatCannotBeParsedShowsNoSecret(t *testing.T) {
	redirecting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/SECRET/%zz?signature=SECRET")
		w.WriteHeader(http.StatusFound)
	}))
	t.Cleanup(redirecting.Close)
	downloadsFailWithNoSecret(t, redirecting.URL, "Location header")
}

func TestAStatusThatQuotesTheRequestShowsNoSecret(t *testing.T) {
	quoting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if link, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = link.Write([]byte("HTTP/1.0 400 Bad syntax in GET /?signature=SECRET\r\n\r\n"))
			_ = link.Close()
		}
	}))
	t.Cleanup(quoting.Close)
	downloadsFailWithNoSecret(t, quoting.URL, "400 Bad Request")
}

// downloadsFailWithNoSecret has a recipe and a patch download from a server that fails.
func downloadsFailWithNoSecret(t *testing.T, address, cause string) {
	t.Helper()
	w := newWorld(t)
	w.up.Push("app:v1.2.3", withWrongBinary("1"))
	for _, repair := range []string{
		"recipe: {name: etcd, releases: '" + address + "'}",
		"patch: {files: {/app: {url: '" + address + "', sha256: " + strings.Repeat("a", 64) + "}}}",
	} {
		w.config("images: {source: '${UP}/app:v1.2.3', platforms: [arm64], " + repair + "}")
		shown := w.publish().is(pipeline.Failed).String()
		w.has(shown, cause)
		w.lacks(shown, "SECRET")
	}
}
