package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// hostileName tries to be markup, a terminal escape and a workflow command.
const hostileName = "<img src=x onerror=\"document.title='owned'\">\x1b[2J\n::error::owned ##[error]x|[a](b)"

func hostileImage() Manifest { return List(right(arm64, Program("bin/"+hostileName, StandIn(amd64)))) }

func TestTheAction(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	w.up.Push("hostile:1", hostileImage())
	w.signed("images:", "- ${UP}/app:1")
	log, outputs, summary := w.useAction(0, map[string]string{"shard": "0/1"})
	var digests map[string]string
	Check(json.Unmarshal([]byte(outputs["digests"]), &digests))
	equal(w, "digest", digests[w.mirror.Host+"/app:1"], w.mirror.Digest("app:1").String())
	equal(w, "changed", outputs["changed"], "true")
	w.has(string(Must(os.ReadFile(outputs["report"]))), `"shard": "0/1"`)
	w.has(summary, "## fixarch publish", "| amd64 | arm64 |", "relabelled")
	w.has(log, "::notice title=config-mismatch,file=images.yaml,line=4::")

	_, merged, _ := w.useAction(
		0,
		map[string]string{"command": "merge", "args": outputs["report"], "binary": fixarch()},
	)
	equal(w, "digests of a merge", merged["digests"], outputs["digests"])

	const config = "$(touch owned); a,b.yaml"
	w.write(config, w.read("images.yaml")+"- ${UP}/hostile:1\n")
	log, outputs, summary = w.useAction(
		1,
		map[string]string{"command": "plan", "config": config, "args": "--jobs=2\r\n\n--only=*", "binary": fixarch()},
	)
	equal(w, "changed", outputs["changed"], "false")
	equal(w, "a command in an input ran", w.exists("owned"), false)
	commands := regexp.MustCompile(`(?m)^\s*::.*?::`).FindAllString(log, -1)
	equal(
		w,
		"workflow commands",
		strings.Join(commands, "\n"),
		"::error title=mixed-binaries,file=$(touch owned); a%2Cb.yaml,line=5::",
	)
	w.lacks(log+summary, "\x1b", "##[")
	w.has(summary, `\<img`)

	_, outputs, _ = w.useAction(
		0,
		map[string]string{"command": "audit", "config": " ", "args": w.mirror.Host + "/app:1", "binary": fixarch()},
	)
	w.has(outputs["digests"], w.mirror.Digest("app:1").String())
	w.useAction(2, map[string]string{"command": "keygen", "binary": fixarch()})
	w.config("image: a/b:1")
	log, outputs, _ = w.useAction(2, map[string]string{"binary": fixarch()})
	w.has(log, "file=images.yaml,line=2::images.yaml: unknown key")
	equal(w, "the report of a run that did not start", outputs["report"], "")
}

func TestTheActionKeepsTheLockAndTheCacheBetweenJobs(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", "linux/amd64"))
	w.config("images: ${UP}/app:1")
	// job starts on a fresh runner, with a checkout that has this lock or none.
	job := func(committed string, code int, with map[string]string) (downloads int) {
		w.forget()
		Check(os.RemoveAll(w.path("tmp/fixarch-state")))
		if committed != "" {
			w.write("images.lock", committed)
		}
		with["binary"] = fixarch()
		w.up.Requests()
		w.mirror.Requests()
		w.useAction(code, with)
		// What the mirror holds is read from there.
		return count(append(w.up.Requests(), w.mirror.Requests()...), "GET", "/blobs/")
	}
	first := job("", 0, map[string]string{})
	firstLock := w.read("images.lock")
	equal(w, "downloads of the second night", job("", 0, map[string]string{}), 0)
	if again := job("", 0, map[string]string{"args": "--recheck"}); again >= first {
		w.Errorf("%d downloads with the cache, and %d without", again, first)
	}
	equal(w, "downloads with cache: false", job("", 0, map[string]string{"cache": "false"}), first)

	// What a failed run published is kept, and a later step of the job does not bring back an older lock.
	w.up.Push("new:1", TinyList("2", "linux/amd64"))
	w.config("images: ['${UP}/new:1', {source: '${UP}/app:1', platforms: linux/arm64}]")
	job("", 1, map[string]string{})
	w.up.Push("later:1", TinyList("3", "linux/amd64"))
	w.config("images: ${UP}/later:1")
	job("", 0, map[string]string{"args": "-c\nimages.yaml\n--lock\nimages.lock"})
	w.config("images: ${UP}/app:1")
	w.useAction(0, map[string]string{"binary": fixarch()})
	w.has(w.read("images.lock"), `"app:1"`, `"new:1"`, `"later:1"`)

	for _, with := range []map[string]string{{"command": "plan"}, {"args": "--locked"}} {
		job("", map[bool]int{true: 2}[with["args"] != ""], with)
		equal(w, "a lock in the workspace of a run that only reads it", w.exists("images.lock"), false)
	}
	job(firstLock, 0, map[string]string{})
	equal(w, "the lock after a commit of another", w.read("images.lock"), firstLock)
}

func TestWorkflowsAndTheReleaseConfigAreValid(t *testing.T) {
	w := newWorld(t)
	// As a local Action, actionlint also checks the examples' inputs against action.yml.
	WriteFiles(w.dir, Tree(filepath.Join(rig.Root(), "ci", "action"), "ci/action")...)
	files := slices.Concat(
		Must(filepath.Glob(filepath.Join(rig.Root(), ".github", "workflows", "*"))),
		Must(filepath.Glob(filepath.Join(rig.Root(), "ci", "github", "*"))),
	)
	equal(w, "workflows", len(files), 6)
	for _, file := range files {
		w.has(string(Must(os.ReadFile(file))), "permissions:")
		w.write(
			".github/workflows/"+filepath.Base(file),
			strings.ReplaceAll(string(Must(os.ReadFile(file))), "fixarch/fixarch/ci/action@main", "./ci/action"),
		)
	}
	w.judge("git", "init", "-q")
	w.judge("git", "remote", "add", "origin", "https://github.com/example/fixarch.git")
	w.judge("actionlint", files...)
	w.judge("actionlint")
	w.judge("goreleaser", "check", filepath.Join(rig.Root(), ".goreleaser.yaml"))
}
