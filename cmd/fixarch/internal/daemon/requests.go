package daemon

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"
)

const unauthorized = `{"errors":[{"code":"UNAUTHORIZED","message":"this registry needs a user name and a password"}]}`

func (s Settings) handler(registry Registry) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		watched := &response{ResponseWriter: w, stallTimeout: s.StallTimeout}
		user := s.answer(watched, r, registry)
		if s.Verbose {
			s.Log.Print(fmt.Sprintf("%s %s %s %s: %d, %d bytes, %s", r.RemoteAddr, cmp.Or(user, "-"), r.Method,
				r.URL.EscapedPath(), cmp.Or(watched.status, http.StatusOK), watched.sent,
				time.Since(started).Round(time.Millisecond)))
		}
	})
}

// answer gives the user's name only if the password was right, since people type passwords in its place.
func (s Settings) answer(w http.ResponseWriter, r *http.Request, registry Registry) (user string) {
	if r.URL.Path == HealthPath {
		health(w, registry)
		return ""
	}
	if s.Passwords == nil {
		registry.ServeHTTP(w, r)
		return ""
	}
	user, password, given := r.BasicAuth()
	if given && s.Passwords.accepts(r.Context(), user, password) {
		registry.ServeHTTP(w, r)
		return user
	}
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.Header().Set("Www-Authenticate", `Basic realm="fixarch"`)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, unauthorized)
	return ""
}

func health(w http.ResponseWriter, registry Registry) {
	if registry.Health() != nil {
		http.Error(w, "the mirror cannot be read: the log says why", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// response gives each write its own time, so that a large layer may take hours while a stalled one may not.
type response struct {
	http.ResponseWriter
	stallTimeout time.Duration
	status       int
	sent         int64
}

func (r *response) WriteHeader(status int) {
	r.status = status
	r.extend()
	r.ResponseWriter.WriteHeader(status)
}

func (r *response) Write(p []byte) (int, error) {
	r.extend()
	n, err := r.ResponseWriter.Write(p)
	r.sent += int64(n)
	return n, err
}

func (r *response) extend() {
	// It fails only on a closed connection, which the write reports.
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(r.stallTimeout))
}
