package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// The hooks in this file make a real registry show a fault, or another registry's habit.

// breakOff sends half of the answer, and then resets the connection or falls silent.
func breakOff(silent bool) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		answer := recorded(r, registry)
		if answer.Body.Truncate(answer.Body.Len() / 2); answer.Body.Len() > 0 {
			replay(w, answer)
			_ = http.NewResponseController(w).Flush()
		}
		if silent {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}
}

func oneInTenFails(seed uint64) rig.Hook {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		mu.Lock()
		fate := random.IntN(50)
		mu.Unlock()
		switch fate {
		case 0:
			w.WriteHeader(http.StatusInternalServerError)
		case 1:
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			breakOff(false)(w, r, registry)
		case 4: // the request took effect, and its answer is lost
			recorded(r, registry)
			w.WriteHeader(http.StatusBadGateway)
		default:
			registry.ServeHTTP(w, r)
		}
	}
}

func TestOneRequestInTenFails(t *testing.T) {
	w := newWorld(t)
	for i := range 6 {
		w.up.Push(fmt.Sprint("app:", i), mislabelled(fmt.Sprint(i)))
	}
	w.signed("images: {source: '${UP}/app', tags: [0, 1, 2, 3, 4, 5], names: [first, second]}")
	w.up.SetHook(oneInTenFails(1))
	w.mirror.SetHook(oneInTenFails(2))
	w.run(0, "publish")
	w.run(0, "verify")
	w.mirror.SetHook(nil)
	equal(w, "labels", labels(w.mirror.Pull("second:5")), "amd64 arm64")
}

func TestBrokenAndStalledDownloadsResume(t *testing.T) {
	w := newWorld(t)
	layer := w.up.Push("app:1", right(arm64)).Blobs[1]
	var mu sync.Mutex
	var ranges []string
	w.up.SetHook(when(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		mu.Lock()
		ranges = append(ranges, r.Header.Get("Range"))
		attempt := len(ranges)
		mu.Unlock()
		if attempt <= 2 {
			breakOff(attempt == 2)(response, r, registry)
		}
		registry.ServeHTTP(response, r)
	}, "GET", layer.Digest.String()))
	w.config("images: ${UP}/app:1")
	w.has(w.run(0, "publish", "--stall-timeout", "6s").stderr, "0 of 1 images done")
	half := layer.Size / 2
	equal(w, "ranges", strings.Join(ranges, " "), fmt.Sprintf(" bytes=%d- bytes=%d-", half, half+(layer.Size-half)/2))
}

// immutable refuses to move a tag.
func immutable(r registry) rig.Hook {
	return when(func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		if name := strings.Replace(request.URL.Path[len("/v2/"):], "/manifests/", ":", 1); strings.Count(name, ":") == 1 && r.Digest(name) != "" {
			refuse(w, http.StatusBadRequest, "TAG_INVALID", "the tag is immutable")
			return
		}
		registry.ServeHTTP(w, request)
	}, "PUT", "/manifests/")
}

func TestImmutableTags(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.up.Push("app:latest", mislabelled(""))
	w.mirror.SetHook(immutable(w.mirror))
	w.signed("images: {source: '${UP}/app', tags: [1, latest]}")
	w.run(0, "publish")
	w.forget()
	w.run(0, "publish")
	w.signed("images: {source: '${UP}/app:1', names: 'app:2'}")
	w.has(w.run(3, "publish"), "exempt sha256-* tags")
	w.up.Push("app:1", mislabelled("new"))
	w.signed("images: ${UP}/app:1")
	w.has(w.run(3, "publish"), "the tag is immutable", "overwrite: false")
}

func TestRegistryHabits(t *testing.T) {
	t.Parallel()
	rewriting := func(change func(r *http.Request, answer *httptest.ResponseRecorder)) func(*world) rig.Hook {
		return func(*world) rig.Hook {
			return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
				answer := recorded(r, registry)
				change(r, answer)
				replay(w, answer)
			}
		}
	}
	always := func(hook rig.Hook) func(*world) rig.Hook { return func(*world) rig.Hook { return hook } }
	for name, c := range map[string]struct {
		hook   func(*world) rig.Hook
		advice string
	}{
		"a refused mount":       {hook: always(when(deny, "mount="))},
		"HEAD without a digest": {hook: rewriting(func(_ *http.Request, answer *httptest.ResponseRecorder) { answer.Header().Del("Docker-Content-Digest") })},
		"403 for what is missing": {hook: rewriting(func(_ *http.Request, answer *httptest.ResponseRecorder) {
			if answer.Code == http.StatusNotFound {
				answer.Code = http.StatusForbidden
			}
		})},
		"a proxy's own page for what is missing": {hook: rewriting(func(_ *http.Request, answer *httptest.ResponseRecorder) {
			if answer.Code == http.StatusNotFound {
				clear(answer.Header())
				answer.Body.Reset()
				answer.Header().Set("Content-Type", "text/html")
			}
		})},
		"Harbor hides what is not signed": {hook: func(w *world) rig.Hook {
			return rewriting(func(r *http.Request, answer *httptest.ResponseRecorder) {
				repository, ref, isManifest := strings.Cut(r.URL.Path[len("/v2/"):], "/manifests/")
				held := strings.Replace(answer.Header().Get("Docker-Content-Digest"), ":", "-", 1)
				if isManifest && answer.Code == http.StatusOK && !strings.HasSuffix(ref, ".sig") && w.mirror.Digest(repository+":"+held+".sig") == "" {
					answer.Code = http.StatusPreconditionFailed
				}
			})(w)
		}},
		"a missing repository": {hook: always(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "the repository does not exist")
		}), advice: "create the repository"},
		"a wait of hours": {hook: always(when(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "21600")
			refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "pull rate limit")
		}, "/manifests/")), advice: "a wait of 6h"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.Push("app:1", mislabelled(""))
			w.signed("images: {source: '${UP}/app:1', names: [first, second]}")
			if w.mirror.SetHook(c.hook(w)); c.advice != "" {
				w.has(w.run(3, "publish"), c.advice)
				return
			}
			w.run(0, "publish")
			w.run(0, "verify")
			w.forget()
			w.noWrites(0, "publish")
		})
	}
}

func TestEachByteMovesOnceWithinTheHostsLimit(t *testing.T) {
	w := newWorld(t)
	base := Layer(Program("bin/base", StandIn(amd64)))
	for _, name := range []string{"first:1", "first:2", "second:1", "second:2"} {
		w.up.Push(name, List(Image{Entry: amd64, Layers: []Blob{base, Layer(Data(name, nil))}}.Build()))
	}
	var inFlight, most atomic.Int64
	w.mirror.SetHook(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		if now := inFlight.Add(1); now > most.Load() {
			most.Store(now)
		}
		answer := recorded(r, registry)
		inFlight.Add(-1)
		replay(response, answer)
	})
	w.config("registries: [{host: '${MIRROR}', concurrency: 2}, {host: '${UP}', concurrency: 1}]",
		"images: [{source: '${UP}/first', tags: [1, 2]}, {source: '${UP}/second', tags: [1, 2]}]")
	w.run(0, "publish")
	writes := w.mirror.Writes()
	equal(w, "downloads of the base", count(w.up.Requests(), "GET", base.Digest.Encoded()), 1)
	equal(w, "uploads", count(writes, "PUT", base.Digest.Encoded()), 1)
	equal(w, "mounts", count(writes, "mount=", base.Digest.Encoded()), 1)
	equal(w, "at most two in flight", most.Load() <= 2, true)

	w.run(0, "audit", w.up.Host+"/first:1")
	equal(w, "downloads with a warm cache", count(w.up.Requests(), "GET", base.Digest.Encoded()), 0)
}
