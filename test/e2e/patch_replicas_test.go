package e2e

import (
	"net/http"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/testkit/fake"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// withPatchedSelector mirrors the newest app to a registry and a folder too. Its arm64 needs a patch from a file.
func (w *world) withPatchedSelector() (replica registry) {
	replica = w.newRegistry("")
	w.config("history: 1", "replicas: ["+replica.Host+", 'oci:offsite']", "images:", "- ${UP}/other:1",
		"- {source: '${UP}/app', tags: {latest: 1}, patch: {files: {/helper: {file: './helper-{arch}'}}}}")
	w.up.Push("other:1", TinyList("other", amd64))
	w.pushWithForeign("app:1.0.0", "helper")
	return replica
}

func (w *world) pushWithForeign(name, file string) {
	image := func(platform string) Manifest {
		files := Layer(Program(file, TinyELF(amd64, name)))
		return Image{Entry: platform, Entrypoint: []string{"/" + file}, Layers: []Blob{files}}.Build()
	}
	w.up.Push(name, List(image(amd64), image(arm64)))
}

// repatch changes the patch's file, and publishes only app.
func (w *world) repatch(release string, exit int) (digest.Digest, result) {
	w.Helper()
	w.write("helper-arm64", string(TinyELF(arm64, release)))
	r := w.run(exit, "publish", "--only", "app")
	return w.mirror.Digest("app:1.0.0"), r
}

func TestAPatchedSelectorWithAReplicaThatMissesMoves(t *testing.T) {
	w := newWorld(t)
	replica := w.withPatchedSelector()
	first, _ := w.repatch("a", 0)
	equal(w, "what --only leaves out", replica.Digest("other:1"), "")
	w.run(0, "publish")

	replica.SetHook(fake.Status(http.StatusBadRequest))
	second, printed := w.repatch("b", 3)
	w.has(printed, "patched")
	w.lacks(printed, "held back")
	third, _ := w.repatch("c", 3)
	replica.SetHook(nil)
	verified := w.run(1, "verify")
	w.has(verified, "has missed a move")
	w.lacks(verified, "who moved it")

	// The lock lists the first digest for as long as the replica serves it.
	equal(w, "a change", w.report(0, "prune", "--yes").Changed, true)
	equal(w, "the folder has it", w.exists("offsite/blobs/sha256/"+first.Encoded()), false)
	equal(w, "a change by a second prune", w.report(0, "prune", "--yes").Changed, false)
	equal(w, "the replica's name", replica.Digest("app:1.0.0"), first)

	w.run(0, "publish", "--only", "app:1.0.*")
	w.run(0, "prune", "--yes", "--only", "app")
	w.lacks(w.read("images.lock"), first.String())
	w.run(0, "rollback", "app:1.0.0")
	w.noWrites(0, "publish", "--refresh")
	for _, mirror := range []registry{w.mirror, replica} {
		Check(mirror.CollectGarbage())
		equal(w, "the name", mirror.Pull("app:1.0.0").Digest, second)
		equal(w, "what the rollback has left", mirror.Pull("app:"+third.String()).Digest, third)
		equal(w, "what has expired", mirror.Digest("app:"+first.String()), "")
	}
	w.run(0, "verify")
}

func TestAPatchedTagCanBeRolledBackWhileItsSuccessorIsFaulty(t *testing.T) {
	w := newWorld(t)
	replica := w.withPatchedSelector()
	first, _ := w.repatch("a", 0)
	w.repatch("b", 0)
	w.pushWithForeign("app:1.1.0", "beyond-the-patch")
	w.run(1, "publish")
	w.run(0, "rollback", "app:1.0.0")
	w.run(1, "publish")
	w.noWrites(0, "prune", "--yes")
	for _, mirror := range []registry{w.mirror, replica} {
		equal(w, "the name", mirror.Digest("app:1.0.0"), first)
	}

	w.pushWithForeign("app:1.1.0", "helper")
	w.run(0, "publish", "--only", "app:1.1.0")
	w.run(2, "rollback", "app:1.0.0", "--undo")
	w.run(0, "prune", "--yes")
	equal(w, "the replica's earlier tag", replica.Digest("app:1.0.0"), "")
	w.lacks(w.read("images.lock"), "app:1.0.0")
	w.run(0, "verify")
}

func TestALockedRunTakesAPatchedImageFromAReplicaWhenUpstreamHasLostIt(t *testing.T) {
	w := newWorld(t)
	w.withPatchedSelector()
	patched, _ := w.repatch("a", 0)
	w.run(0, "publish")
	w.mirror, w.up = w.newRegistry(""), w.newRegistry("")
	w.setenv("MIRROR="+w.mirror.Host, "UP="+w.up.Host)
	w.run(0, "publish", "--locked", "--only", "app")
	equal(w, "the name", w.mirror.Pull("app:1.0.0").Digest, patched)
}
