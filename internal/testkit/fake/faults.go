package fake

import (
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// On applies a hook to the requests whose "METHOD /path?query" matches a regular expression.
func On(pattern string, hook rig.Hook) rig.Hook {
	matcher := regexp.MustCompile(pattern)
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if matcher.MatchString(r.Method + " " + r.URL.RequestURI()) {
			hook(w, r, registry)
		} else {
			registry.ServeHTTP(w, r)
		}
	}
}

// First applies a hook to the first n requests, and lets the rest through.
func First(n int, hook rig.Hook) rig.Hook {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if seen.Add(1) <= int64(n) {
			hook(w, r, registry)
		} else {
			registry.ServeHTTP(w, r)
		}
	}
}

// After lets the first n requests through, and applies a hook to the rest.
func After(n int, hook rig.Hook) rig.Hook {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if seen.Add(1) > int64(n) {
			hook(w, r, registry)
		} else {
			registry.ServeHTTP(w, r)
		}
	}
}

// Status answers with an error. A client retries 5xx and 429 for many seconds, so limit those with First.
func Status(status int) rig.Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, status, "INJECTED", http.StatusText(status))
	}
}

// Hangup closes the connection with no answer.
func Hangup(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// Chain passes a request through hooks in order. It skips those that are nil.
func Chain(hooks ...rig.Hook) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		for _, hook := range slices.Backward(hooks) {
			if next := registry; hook != nil {
				registry = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { hook(w, r, next) })
			}
		}
		registry.ServeHTTP(w, r)
	}
}

// NoRoute is the 404 of a proxy that has lost its way to the registry.
func NoRoute(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Content-Type", "text/html")
	w.WriteHeader(http.StatusNotFound)
	_, _ = w.Write([]byte("<html><body>404 Not Found</body></html>"))
}
