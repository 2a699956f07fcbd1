package registry

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// hostFailure is an error with a cause that names no image, so that a report can tell it once for many.
type hostFailure struct {
	error
	cause string
}

func (f hostFailure) Unwrap() error { return f.error }

// Cause is what the failure has in common with others of its kind.
func (f hostFailure) Cause() string { return f.cause }

// withCause marks a failure that is the host's or the login's. Content that is missing is one image's own.
func (h *host) withCause(err error, advice string, writing bool) error {
	e := store.AsError(err)
	if e == nil || errors.Is(e, store.ErrNotFound) && !writing {
		return err
	}
	cause := h.settings.Host + ": " + kindOf(e)
	if advice != "" {
		cause += "; " + advice
	}
	return hostFailure{err, cause}
}

// kindOf is an error without the details that differ from one request to the next, such as a repository or a port.
func kindOf(e *store.Error) string {
	switch {
	case e.Status == 0 && e.Transient:
		return "no answer"
	case e.Status != 0 && (e.Transient || errors.Is(e, store.ErrDenied) || errors.Is(e, store.ErrNotFound)):
		return strings.TrimSpace(fmt.Sprint(e.Status, " ", http.StatusText(e.Status), " ", e.Code))
	}
	return e.Error()
}

// waits tells of requests that are put off: once for each host and kind of failure, however many requests wait,
// and again as a reminder if that goes on.
type waits struct {
	mu   sync.Mutex
	told map[string]time.Time
}

func (w *waits) isNews(host string, e *store.Error, now time.Time) bool {
	const reminder = time.Minute
	w.mu.Lock()
	defer w.mu.Unlock()
	key := host + " " + kindOf(e)
	if now.Sub(w.told[key]) < reminder {
		return false
	}
	if w.told == nil {
		w.told = map[string]time.Time{}
	}
	w.told[key] = now
	return true
}
