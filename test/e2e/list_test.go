package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

const longAgo = "2001-02-03"

// age makes it long ago that the lock's names changed.
func (w *world) age() {
	days := regexp.MustCompile(`"changed": "[-\d]+"`)
	w.write("images.lock", days.ReplaceAllString(w.read("images.lock"), `"changed": "`+longAgo+`"`))
}

func (w *world) list(args ...string) []*pipeline.LockedName {
	w.Helper()
	var listing pipeline.Listing
	Check(json.Unmarshal([]byte(w.run(0, append([]string{"list", "--output", "json"}, args...)...).stdout), &listing))
	return listing.Names
}

func TestListTellsWhatIsOnTheMirrorAndWhatUpstreamHas(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1.0", mislabelled("1"))
	w.up.Push("gone:1", healthy("gone"))
	w.up.Push("tool:1", wrongTool("1"))
	w.write("tool-arm64", string(TinyELF(arm64, "1")))
	w.signed("images:", "- {source: '${UP}/app:1.0', originals: true}", "- source: ${UP}/gone:1",
		"- {source: '${UP}/tool:1', patch: {files: {/bin/tool: {file: './tool-{arch}'}}}}")
	w.has(w.run(2, "list"), "there is no lock", "publish first")
	w.lacks(w.run(0, "publish"), "no longer applies")
	w.age()
	w.up.Push("app:1.0", mislabelled("2"))
	w.run(0, "publish")

	w.up.Requests()
	w.mirror.Requests()
	listed := w.run(0, "list")
	w.has(listed, "relabelled amd64, arm64 from "+w.up.Host+"/app:1.0", "the original is kept", "("+longAgo+")",
		longAgo+" patched", "linux/arm64 patched: /bin/tool", "3 names: 2 repaired.")
	equal(w, "requests", len(w.up.Requests())+len(w.mirror.Requests()), 0)
	equal(w, "the name that moved has its old day", w.list()[0].Changed == longAgo, false)
	w.has(w.run(0, "list", "--only", "gone", "-o", "markdown"), "| `gone:1` |", "1 name.")

	for _, lock := range []string{"images.lock", "none.lock"} {
		verified := w.run(0, "verify", "--lock", lock, "--report", "v.md", "--report", "v.html", "--report", "v.json")
		w.has(verified, "app:1.0 repaired ok relabelled", "tool:1 repaired ok patched", "2 repaired, 1 healthy")
		w.has(w.read("v.md"), "✅ repaired")
		w.has(w.read("v.html"), ">repaired<")
		w.has(w.read("v.json"), `"status": "healthy", "repaired": true, "repairs": { "linux/arm64": "patch" }`)
	}

	w.run(0, "rollback", "app:1.0")
	w.up.Push("app:1.1", healthy("newer"))
	w.up.Push("tool:1", healthy("mended upstream"))
	w.up.Delete("gone/manifests/" + w.up.Digest("gone:1").String())
	outdated := w.noWrites(0, "list", "--outdated")
	w.has(outdated, "rolled back from", "newer: 1.1", "upstream has deleted the tag", "upstream's tag has moved to",
		"Upstream: 1 with newer tags, 1 deleted, 1 moved.")
	for _, command := range []string{"plan", "publish", "publish"} {
		r := w.run(0, command, "--only", "tool")
		w.has(r, w.up.Host+"/tool:1, on line 6 of images.yaml, has a setting that no longer applies.")
		equal(w, "mentions", strings.Count(strings.Join(strings.Fields(r.stdout), " "), "The patch is not used"), 1)
	}

	w.up.Close()
	w.has(w.run(3, "list", "--outdated", "--only", "gone", "-o", "json").stderr, "could not be asked: 1")
	Check(os.Remove(w.path("images.yaml")))
	equal(w, "a source without the config", w.list("--lock", "images.lock")[0].Source, "app:1.0")
}

func TestEachSideOfAGapHasItsOwnDays(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled("1"))
	w.signed("images: [{source: '${UP}/app:1'}]")
	w.run(0, "publish")
	w.run(0, "export", "--to", "today.tar")
	w.age()
	w.run(0, "export", "--to", "aged.tar")
	equal(w, "the archives of two days are the same", w.read("aged.tar") == w.read("today.tar"), true)

	inside := w.newRegistry("")
	Check(os.Remove(w.path("images.yaml")))
	Check(os.Remove(w.path("images.lock")))
	w.run(0, "init", "--from-archive", "aged.tar", "--mirror", inside.Host)
	equal(w, "init gives no day", w.list()[0].Changed == "", false)
	w.age()
	w.run(0, "import", "aged.tar", "--config", "images.yaml")
	equal(w, "the import keeps the day of the init", w.list()[0].Changed == longAgo, false)
	w.age()
	before := w.read("images.lock")
	w.run(0, "import", "aged.tar", "--config", "images.yaml")
	equal(w, "the lock after the same import", w.read("images.lock"), before)
	w.has(w.run(0, "list"), longAgo+" relabelled", "from "+w.up.Host+"/app:1")
	w.has(w.run(0, "verify"), "1 repaired")
	w.has(w.run(2, "list", "--outdated"), "run --outdated outside")
}
