package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestAnUnchangedRunOnlyLooksAtTags(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled("1"))
	w.up.Push("app:2", healthy("2"))
	w.signed("images: {source: '${UP}/app', tags: [1, 2]}")
	first := w.report(0, "publish")
	lock := w.read("images.lock")
	w.lacks(lock, w.mirror.Host, w.up.Host)
	Check(os.RemoveAll(w.path("home/.cache")))
	w.up.Requests()
	w.mirror.Requests()

	again := w.report(0, "publish")
	up, mirror := w.up.Requests(), w.mirror.Requests()
	equal(w, "upstream", fmt.Sprint(len(up), count(up, "HEAD", "/manifests/")), "3 2")
	equal(w, "the mirror", fmt.Sprint(len(mirror), count(mirror, "HEAD", "/manifests/"), count(mirror, "GET", ".sig")), "5 2 2")
	equal(w, "the findings", fmt.Sprint(again.Images[0].Findings), fmt.Sprint(first.Images[0].Findings))
	equal(w, "the lock", w.read("images.lock"), lock)
	w.run(0, "publish", "--only", "app:2")
	equal(w, "the lock after a partial run", w.read("images.lock"), lock)
}

func TestTheLockNoticesEachChange(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled("old"))
	w.config("images: ${UP}/app:1")
	w.run(0, "publish")
	locked, lock := w.mirror.Digest("app:1"), w.read("images.lock")

	w.up.Push("app:1", mislabelled("new"))
	w.noWrites(0, "publish", "--locked")
	w.mirror.Push("app:1", healthy("stray"))
	w.has(w.run(0, "publish", "--locked"), "and the lock says")
	equal(w, "the tag", w.mirror.Digest("app:1"), locked)
	equal(w, "the lock", w.read("images.lock"), lock)
	w.has(w.run(0, "publish"), "The source has moved")

	w.config("images: {source: '${UP}/app:1', platforms: arm64}")
	w.has(w.run(2, "publish", "--locked"), "the settings of app:1 have changed")
	w.has(w.run(0, "publish"), "The settings have changed")
	equal(w, "labels", labels(w.mirror.Pull("app:1")), "arm64")

	w.write("images.lock", "<<<<<<< HEAD\n"+lock)
	w.has(w.run(2, "publish"), "merge conflict")
}

func TestTheLockKeepsSelectorsAndSourcesApart(t *testing.T) {
	w := newWorld(t)
	other := w.newRegistry("")
	w.up.Push("app:1.0", right(amd64))
	other.Push("app:2.0", right(arm64))
	w.config("images:", "- {source: '${UP}/app', tags: {latest: 1}, names: one/app}", "- {source: '"+other.Host+"/app', tags: {latest: 1}, names: two/app}",
		"- {source: '${UP}/app:1.0', names: 'fixed:stable'}")
	w.run(0, "publish")
	w.run(0, "publish", "--locked")
	w.run(0, "verify")
	w.write("images.yaml", strings.NewReplacer("latest: 1}, names: two", "latest: 2}, names: two", "app:1.0'", "app:1.1'").Replace(w.read("images.yaml")))
	w.has(w.run(2, "publish", "--locked"), "the settings of two/app:2.0 have changed")
	w.has(w.run(1, "verify"), "images.yaml now names app:1.1")
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", mislabelled(""))
	want := w.run(1, "audit", w.up.Host+"/app:1").stdout
	for _, damage := range []func(string) string{
		func(s string) string { return s[:len(s)/2] },
		func(s string) string { return s[:len(s)/2] + string(s[len(s)/2]^1) + s[len(s)/2+1:] },
	} {
		Check(filepath.WalkDir(w.path("home/.cache"), func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return os.WriteFile(name, []byte(damage(string(Must(os.ReadFile(name))))), 0o600)
		}))
		for _, downloads := range []int{4, 2} { // configs, and the first time layers too
			w.up.Requests()
			equal(w, "the report", w.run(1, "audit", w.up.Host+"/app:1").stdout, want)
			equal(w, "downloads", count(w.up.Requests(), "GET", "/blobs/"), downloads)
		}
	}
}

func TestTwoPublishersAtOnceLeaveARightMirror(t *testing.T) {
	t.Parallel()
	for _, mirror := range []string{"${MIRROR}", "oci:out"} {
		t.Run(mirror, func(t *testing.T) {
			w := newWorld(t)
			for i := range 4 {
				w.up.Push(fmt.Sprint("app:", i), mislabelled(fmt.Sprint(i)))
			}
			w.signed("images: {source: '${UP}/app', tags: [0, 1, 2, 3], names: [first, second]}")
			w.write("images.yaml", strings.Replace(w.read("images.yaml"), "${MIRROR}", mirror, 1))
			var both sync.WaitGroup
			for range 2 {
				both.Go(func() {
					if r := w.try(fixarch(), "publish"); r.code != 0 {
						w.Error(r)
					}
				})
			}
			both.Wait()
			w.run(0, "verify")
		})
	}
}

func TestShardsSplitTheWorkAndMergeJoinsIt(t *testing.T) {
	w := newWorld(t)
	lines := []string{"images:", "- {source: '${UP}/app0:1', names: [app7:other, extra]}"}
	for i := range 8 {
		w.up.Push(fmt.Sprintf("app%d:1", i), healthy(""))
		lines = append(lines, fmt.Sprintf("- ${UP}/app%d:1", i))
	}
	w.signed(lines...)
	writers := map[string]int{}
	for shard := range 3 {
		w.run(0, "publish", "--shard", fmt.Sprint(shard, "/3"), "--lock", fmt.Sprint(shard, ".lock"), "--report", fmt.Sprint(shard, ".json"))
		for _, write := range w.mirror.Writes() {
			if other, taken := writers[write]; taken && other != shard && strings.Contains(write, "/manifests/") {
				w.Errorf("shards %d and %d both made %s", other, shard, write)
			}
			writers[write] = shard
		}
	}
	equal(w, "images in the joined report", len(w.report(0, "merge", "0.json", "1.json", "2.json").Images), 9)
	w.has(w.run(2, "merge", "0.json", "2.json"), "shard 1/3 is missing")
	w.run(0, "merge", "0.lock", "1.lock", "2.lock", "--to", "joined.lock")
	w.noWrites(0, "publish")
	equal(w, "the joined lock", w.read("joined.lock"), w.read("images.lock"))
}
