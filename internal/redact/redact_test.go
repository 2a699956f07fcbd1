package redact

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"https://robot:p@ss@host/app.git#main:dir":        "https://host/app.git#main:dir",
		"HTTP://token@host/a?token=1#v1 and http://b?x=y": "HTTP://host/a#v1 and http://b",
		"https://host/@scope/app.git#app@1.2":             "https://host/@scope/app.git#app@1.2",
		"ssh://git@host/app.git":                          "ssh://git@host/app.git",
		"./what?@":                                        "./what?@",
	} {
		if got := URLs(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAnySchemeAndUnescapedPasswords(t *testing.T) {
	for text, want := range map[string]string{
		"ftp://SECRET@host/a?SECRET":                    "ftp://host/a",
		"ssh://git:SECRET@host/app.git":                 "ssh://host/app.git",
		"at tcp://u:SECRET@[::1]:1234 now":              "at tcp://[::1]:1234 now",
		"http://robot:SECRET/SECRET@host/a":             "http://host/a",
		"http://robot:#SECRET@S/SECRET@host/a":          "http://host/a",
		"http://robot:1SECRET?SECRET@host/a":            "http://host/a",
		"https://host:5000/v2/app@sha256:00":            "https://host:5000/v2/app@sha256:00",
		`Get "https://host/a?s=SECRET \"SECRET": reset`: `Get "https://host/a": reset`,
	} {
		if got := URLs(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestURL(t *testing.T) {
	for address, want := range map[string]string{
		"https://robot:SECRET@host/{arch}.tgz?SECRET#v1": "https://host/%7Barch%7D.tgz#v1",
		"ssh://git@host/app.git":                         "ssh://host/app.git",
		"https://robot:SECRET SECRET@host/%zz?SECRET":    "https://host/%zz",
		"https://robot:SECRET#SECRET@host/a":             "https://host/a",
		"https://host/%zz?mail=a@SECRET":                 "https://...",
		"file:///srv/a@b/app.git":                        "file:///srv/a@b/app.git",
		"git@host:app.git":                               "git@host:app.git",
		"./what?@":                                       "./what?@",
	} {
		if got := URL(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}

func TestARedirectThatCannotBeParsedIsNotQuoted(t *testing.T) {
	for _, location := range []string{
		"/SECRET/%zz?signature=SECRET", "%zz?a=\" SECRET", "https://host:SECRET/a", "https://[SECRET]/a?SECRET",
		"https://ho st/a?b= SECRET", "://SECRET", "//robot:SECRET/@host",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", location)
			w.WriteHeader(http.StatusFound)
		}))
		_, err := server.Client().Get(server.URL + "/?token=SECRET") //nolint:bodyclose,noctx // it fails
		server.Close()
		err = Error(err)
		if !errors.As(err, new(*url.Error)) {
			t.Fatalf("%s: got %v", location, err)
		}
		if strings.Contains(err.Error(), "SECRET") || !strings.Contains(err.Error(), "Location header") {
			t.Errorf("%s: got %v", location, err)
		}
	}
}
