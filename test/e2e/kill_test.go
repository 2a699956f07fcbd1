package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// publishUntil signals a publish at the mirror's n-th write, which still takes effect. It is false if the run ends first.
func (w *world) publishUntil(n int64, signal os.Signal) (code int, reached bool) {
	publish, started, ended := w.command(fixarch(), "publish"), make(chan struct{}), make(chan struct{})
	var writes atomic.Int64
	var serving sync.RWMutex
	w.mirror.SetHook(when(func(response http.ResponseWriter, r *http.Request, registry http.Handler) {
		serving.RLock()
		defer serving.RUnlock()
		number := writes.Add(1)
		if number <= n {
			// The write takes effect even if its client has gone by then.
			defer replay(response, recorded(r.WithContext(context.WithoutCancel(r.Context())), registry))
		}
		if number == n {
			<-started
			_ = publish.Process.Signal(signal)
		}
		if number >= n {
			<-ended
		}
	}, "PUT "))
	Check(publish.Start())
	close(started)
	_ = publish.Wait()
	close(ended)
	serving.Lock()
	defer serving.Unlock()
	w.mirror.SetHook(nil)
	return publish.ProcessState.ExitCode(), writes.Load() >= n
}

func TestAKillAtAnyWriteLeavesEachTagWholeAndSigned(t *testing.T) {
	w := newWorld(t)
	w.up.Push("old:1", healthy("old"))
	w.up.Push("app:1", mislabelled("new"))
	var kills int
	for n, reached := int64(1), true; reached; n++ {
		name := fmt.Sprint("app", n)
		w.signed("images: {source: '${UP}/old:1', names: [" + name + ", '" + name + ":other']}")
		w.run(0, "publish")
		w.signed("images: {source: '${UP}/app:1', names: [" + name + ", '" + name + ":other']}")
		if _, reached = w.publishUntil(n, os.Kill); reached {
			kills++
		}
		w.forget()
		w.run(0, "verify")
		for _, tag := range []string{":1", ":other"} {
			w.mirror.Pull(name + tag).Walk(func(m Manifest) { w.has(signedNames(w.mirror, name, m.Digest), name+tag) })
		}
		w.run(0, "publish")
		equal(w, "the tag after the next run", w.mirror.Digest(name+":other"), w.report(0, "plan").Images[0].Digest)
	}
	equal(w, "more than 15 points", kills > 15, true)
}

func TestTheNextRunSignsAllOfANewImageAfterAKillAtAnyWrite(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled("new"))
	var kills int
	for n, reached := int64(1), true; reached; n++ {
		name := fmt.Sprint("app", n)
		w.signed("images: {source: '${UP}/app:1', names: [" + name + "]}")
		if _, reached = w.publishUntil(n, os.Kill); reached {
			kills++
		}
		if w.mirror.Digest(name+":1") == "" {
			w.run(0, "publish")
		}
		w.forget()
		w.run(0, "verify")
	}
	equal(w, "more than 15 points", kills > 15, true)
}

func TestCtrlCCleansUpAndTheNextRunDoesWhatIsLeft(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.config("images: ${UP}/app:1")
	const blobs = 4
	code, _ := w.publishUntil(blobs+1, os.Interrupt)
	equal(w, "exit code", code, 130)
	equal(w, "the tag", w.mirror.Digest("app:1"), "")
	equal(w, "temporary files", len(Must(os.ReadDir(w.path("tmp")))), 0)
	w.mirror.Requests()
	w.run(0, "publish")
	equal(w, "at most the last config is uploaded", count(w.mirror.Writes(), "PUT", "/blobs/") <= 1, true)
}

func TestAReplicaThatRefusedAnAttestationGetsItInTheNextRun(t *testing.T) {
	w := newWorld(t)
	replica := w.newRegistry("")
	w.up.Push("app:1", mislabelled("new"))
	w.signed("images: ${UP}/app:1", "replicas: "+replica.Host)
	replica.SetHook(when(deny, "PUT ", ".att"))
	w.run(3, "publish")
	replica.SetHook(nil)
	w.run(0, "publish")
	w.run(0, "verify")
	w.has(w.repairAttestation(w.cosign2, replica.Host+"/app:1"), "config-mismatch")
	replica.Requests()
	w.run(0, "publish", "--recheck")
	equal(w, "a recheck's writes to the replica", len(replica.Writes()), 0)
}
