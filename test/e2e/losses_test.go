package e2e

import (
	"net/http"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// The tests in this file have Distribution's own garbage collector take all that it may.

func TestARollbackKeepsItsOwnersUnseenPush(t *testing.T) {
	w := newWorld(t)
	w.config("images: ${MIRROR}/app:1")
	for _, month := range []string{"january", "march"} {
		w.mirror.Push("app:1", monthly(month))
		w.run(0, "publish")
	}
	unseen := w.mirror.Push("app:1", monthly("june"))
	w.has(w.run(0, "rollback", "app:1"), "1-original-"+unseen.Digest.Encoded()[:12])
	Check(w.mirror.CollectGarbage())
	equal(w, "the owner's push", w.mirror.Pull("app:"+unseen.Digest.String()).Digest, unseen.Digest)
}

func TestAReplicaThatMissedManyMovesKeepsWhatAPodRuns(t *testing.T) {
	w := newWorld(t)
	replica := w.newRegistry("")
	w.run(0, "keygen")
	w.config("signing: {key: cosign.key}", "history: 1", "replicas: "+replica.Host,
		"images: {source: '${UP}/app', tags: {match: stable}}")
	release := func(month string, exit int) Manifest {
		pushed := w.up.Push("app:stable", TinyList(month, "linux/amd64", "linux/arm64"))
		w.run(exit, "publish")
		return pushed
	}
	january := release("january", 0)
	replica.SetHook(fake.Status(http.StatusBadRequest))
	march := release("march", 3)
	release("june", 3)
	replica.SetHook(nil)
	w.has(w.noWrites(4, "plan", "--exit-code"), "history-stable-"+january.Digest.Encoded()[:12])
	w.run(0, "publish")
	w.run(0, "verify")

	running := january.Children[1].Digest.String()
	w.write("pods.yaml", "kind: Pod\nspec: {containers: [{image: 'example.com/app:stable'}]}\n"+
		"status: {containerStatuses: [{imageID: 'example.com/app@"+running+"'}]}\n")
	w.up.SetHook(fake.Status(http.StatusBadRequest))
	w.has(w.run(0, "prune", "--locked", "--yes", "--keep-list", "pods.yaml"), "keep list")
	Check(replica.CollectGarbage())
	replica.Pull("app:" + running)
	w.cosign3(0, "verify", "--key", "cosign.pub", replica.Host+"/app@"+running)

	w.run(0, "prune", "--locked", "--yes")
	Check(replica.CollectGarbage())
	equal(w, "what has expired", replica.Digest("app:"+running), "")
	equal(w, "the history that it had missed", replica.Pull("app:"+march.Digest.String()).Digest, march.Digest)
	w.run(0, "verify")
}
