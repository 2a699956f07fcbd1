package pipeline_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// This file has the look before a signature is written, which goes beside the last request that the write waits for.

// onCheck hooks the look that follows the first write of a tag.
func onCheck(tag string, hook rig.Hook) rig.Hook {
	var written atomic.Bool
	write := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		written.Store(true)
		next.ServeHTTP(w, r)
	}
	check := fake.First(1, hook)
	look := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if written.Load() {
			check(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}
	return fake.Chain(fake.On("^PUT .*"+tag, write), fake.On("^HEAD .*"+tag, look))
}

// Each case holds a request until the look has come, and then for so long that another publisher signs meanwhile.
func TestASignatureThatArrivesAfterAnEarlyLookIsKept(t *testing.T) {
	index := TinyList("a", amd64)
	root, child := index.Digest, index.Children[0].Digest
	for name, c := range map[string]struct {
		subject digest.Digest
		beside  func(rig.Hook) rig.Hook
	}{
		"a child's, beside its index": {child, func(hook rig.Hook) rig.Hook {
			return fake.On("^PUT .*/"+root.String(), hook)
		}},
		"a root's, beside the check of a child's": {root, func(hook rig.Hook) rig.Hook {
			return onCheck(child.Encoded()+`\.sig`, hook)
		}},
		"a root's, beside the check of its attestations": {root, func(hook rig.Hook) rig.Hook {
			return onCheck(root.Encoded()+`\.att`, hook)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.up.Push("app:1", index)
			w.pushAttachment(root, ".att")
			w.signed("images: ${UP}/app:1")
			theirs := signatureOf("app", c.subject)
			looked := w.newGate()
			earlyLook := func(response http.ResponseWriter, r *http.Request, next http.Handler) {
				time.Sleep(600 * time.Millisecond) // as if it had been queued, which earns its answer no longer life
				next.ServeHTTP(response, r)
				looked.reach()
			}
			lastRequest := func(response http.ResponseWriter, r *http.Request, next http.Handler) {
				<-looked.reached
				w.mirror.Push(theirs, attachmentNamed(theirs))
				time.Sleep(250 * time.Millisecond)
				next.ServeHTTP(response, r)
			}
			w.mirror.SetHook(fake.Chain(
				fake.On("^HEAD .*"+strings.TrimPrefix(theirs, "app:"), fake.First(1, earlyLook)), c.beside(lastRequest),
			))
			w.publish().ok()
			equal(w, "signatures", layersOf(w.mirror, theirs), 2)
			w.verify().ok()
		})
	}
}
