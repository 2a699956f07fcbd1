package registry

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func TestAForeignLayerComesFromItsURLs(t *testing.T) {
	s := newSite(t, Options{})
	layer := randomBlob(1, 100_000)
	var cut atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "":
			t.Error("a password was sent")
		case r.URL.Path == "/gone":
			http.NotFound(w, r)
		case r.URL.Path == "/plain":
			http.Redirect(w, r, "http://vendor.invalid/layer", http.StatusFound)
		case cut.CompareAndSwap(false, true):
			_, _ = w.Write(layer.Content[:50_000])
			panic(http.ErrAbortHandler)
		default:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(layer.Content))
		}
	}))
	defer web.Close()
	read := func(urls ...string) error {
		layer.URLs = urls
		_, err := store.ReadBlob(t.Context(), s.client.WithURLs(s.reader()), layer.Descriptor)
		return err
	}
	s.succeeds(read(web.URL+"/gone", strings.Replace(web.URL, "//", "//name:password@", 1)+"/layer"))
	if err := read(web.URL + "/gone"); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("a layer that is gone: %v", err)
	}
	for address, want := range map[string]string{web.URL + "/plain": "plain-http", "ftp://vendor.invalid/layer": "not an HTTP address"} {
		if err := read(address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", address, err)
		}
	}
}
