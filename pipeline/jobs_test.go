package pipeline_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// Reading, copying, signing and tagging all count against the one bound.
func TestJobsBoundsTheImagesAtWork(t *testing.T) {
	for _, signed := range []bool{false, true} {
		t.Run(fmt.Sprint("signed ", signed), func(t *testing.T) {
			w := newWorld(t)
			w.options.Jobs = 2
			lines := []string{"images:"}
			for i := range 8 {
				w.up.Push(fmt.Sprintf("app%d:1", i), TinyList(fmt.Sprint(i), amd64))
				lines = append(lines, fmt.Sprintf("- ${UP}/app%d:1", i))
			}
			w.config(lines...)
			if signed {
				w.signed(lines...)
			}
			var mu sync.Mutex
			asking, peak := map[string]int{}, 0
			count := func(repository string, change int) {
				mu.Lock()
				defer mu.Unlock()
				asking[repository] += change
				maps.DeleteFunc(asking, func(_ string, requests int) bool { return requests == 0 })
				peak = max(peak, len(asking))
			}
			slowly := func(out http.ResponseWriter, r *http.Request, registry http.Handler) {
				if repository, _, found := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/"); found {
					count(repository, 1)
					time.Sleep(5 * time.Millisecond)
					count(repository, -1)
				}
				registry.ServeHTTP(out, r)
			}
			w.up.SetHook(slowly)
			w.mirror.SetHook(slowly)
			w.publish().ok()
			equal(w, "images at work at once", peak, 2)
		})
	}
}
