package main

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// timeline has a line for each request of one trial: its start and end in milliseconds, the registry, and what it was.
type timeline struct {
	start time.Time

	mu    sync.Mutex
	lines []byte
}

func (t *timeline) of(registry string, serve rig.Hook) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		began := time.Since(t.start)
		serve(w, r, next)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.lines = fmt.Appendf(t.lines, "%d\t%d\t%s\t%s\t%s\n",
			began.Milliseconds(), time.Since(t.start).Milliseconds(), registry, r.Method, r.URL.Path)
	}
}

func (t *timeline) text() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines
}
