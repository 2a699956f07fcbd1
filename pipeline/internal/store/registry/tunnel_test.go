package registry

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func TestAProxysRefusalNamesTheProxy(t *testing.T) {
	for status, Transient := range map[int]bool{http.StatusProxyAuthRequired: false, http.StatusBadGateway: true} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
		}))
		defer proxy.Close()
		all, err := newTransports(nil, 4)
		if err != nil {
			t.Fatal(err)
		}
		host := proxy.Listener.Addr().String()
		all.plain.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: host, User: url.UserPassword("me", "secret")})
		response, err := all.plain.RoundTrip(httptest.NewRequest(http.MethodGet, "https://registry.invalid/v2/", nil))
		if err == nil {
			_ = response.Body.Close()
			t.Fatal("the request passed")
		}
		e := store.AsError(networkError(t.Context(), err))
		if !strings.Contains(e.Message, "the proxy "+host+" answered") || strings.Contains(e.Message, "secret") ||
			e.Transient != Transient {
			t.Errorf("%d: got %q, and transient is %t", status, e.Message, e.Transient)
		}
	}
}

func TestAPlainProxyThatWantsALoginIsNamed(t *testing.T) {
	s := newSite(t, Options{})
	s.SetHook(refusing(http.StatusProxyAuthRequired, "", ""))
	s.fails(s.readLayer(), "HTTP_PROXY")
}
