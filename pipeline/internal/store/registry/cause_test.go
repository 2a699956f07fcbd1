package registry

import (
	"net/http"
	"testing"
	"time"

	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func TestAWaitIsToldOnceForEachHostAndKindOfFailure(t *testing.T) {
	var w waits
	start := time.Now()
	for i, c := range []struct {
		host, message string
		status        int
		after         time.Duration
		want          bool
	}{
		{"a", "team/one", http.StatusTooManyRequests, 0, true},
		{"a", "team/two", http.StatusTooManyRequests, time.Second, false},
		{"b", "team/one", http.StatusTooManyRequests, time.Second, true},
		{"a", "read tcp :4001: reset", 0, time.Second, true},
		{"a", "read tcp :4002: reset", 0, time.Second, false},
		{"a", "team/one", http.StatusTooManyRequests, time.Minute, true},
	} {
		e := &store.Error{Status: c.status, Message: c.message, Transient: true}
		if got := w.isNews(c.host, e, start.Add(c.after)); got != c.want {
			t.Errorf("wait %d: told is %t", i, got)
		}
	}
}
