package pipeline_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline"
)

const longAgo = "2001-02-03"

var dayLine = regexp.MustCompile(` *"changed": "[^"]*",\n`)

// age rewrites the lock's days. With "", it is the lock of a release that wrote none.
func (w *world) age(day string) string {
	line := ""
	if day != "" {
		line = `      "changed": "` + day + "\",\n"
	}
	w.write("images.lock", dayLine.ReplaceAllString(w.read("images.lock"), line))
	return w.read("images.lock")
}

func (w *world) list(how pipeline.ListOptions) []*pipeline.LockedName {
	return Must(pipeline.List(w.Context(), w.load(), w.options, how)).Names
}

// movedSince checks that the first name has a day that is not before a time.
func (w *world) movedSince(what string, start time.Time) {
	w.Helper()
	if day := w.list(pipeline.ListOptions{})[0].Changed; day < start.UTC().Format(time.DateOnly) {
		w.Errorf("after %s the day is %q", what, day)
	}
}

func TestOnlyAMoveChangesTheDay(t *testing.T) {
	w, start := newWorld(t), time.Now()
	w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: [{source: '${UP}/app:1'}]")
	w.publish().ok()
	w.movedSince("the first publish", start)
	for _, day := range []string{longAgo, ""} {
		before := w.age(day)
		w.publish().ok()
		w.recheck().ok()
		equal(w, "the lock", w.read("images.lock"), before)
		w.write("images.lock", regexp.MustCompile(`"rules": \d+`).ReplaceAllString(before, `"rules": 0`))
		w.publish().ok()
		equal(w, "the lock after newer rules", w.read("images.lock"), before)
	}

	w.up.Push("app:1", TinyList("2", amd64))
	w.publish().ok()
	w.movedSince("a move", start)
	for _, undo := range []bool{false, true} {
		w.age(longAgo)
		call(w, pipeline.Rollback, pipeline.RollbackOptions{Names: []string{"app:1"}, Undo: undo}).ok()
		w.movedSince("a rollback", start)
		equal(w, "rolled back", len(w.list(pipeline.ListOptions{})[0].RolledBackFrom) > 0, !undo)
	}
}

func TestLocksOfTwoDaysMerge(t *testing.T) {
	w := newWorld(t)
	w.up.Push("app:1", TinyList("1", amd64))
	w.config("images: [{source: '${UP}/app:1'}]")
	w.publish().ok()
	late, early := w.read("images.lock"), w.age(longAgo)
	equal(w, "the merged lock", string(Must(pipeline.MergeLocks([]byte(late), []byte(early)))), late)
	diff := Must(pipeline.DiffLocks(pipeline.LockFile{Content: []byte(early)}, pipeline.LockFile{Content: []byte(late)}))
	equal(w, "a day alone is a difference", diff.Changed, false)
}

func TestOutdatedNamesWhatBecameOfEachTag(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"app:1.0", "app:1.1", "gone:1", "moves:1", "pinned:1"} {
		w.up.Push(name, TinyList(name, amd64))
	}
	w.mirror.Push("own:1", toolImage(arm64, arm64).Children[1].As(amd64))
	w.config("images:", "- {source: '${UP}/app', tags: ['1.0', '1.1']}", "- source: ${UP}/gone:1", "- source: ${UP}/moves:1",
		"- source: ${UP}/pinned:1@"+w.up.Digest("pinned:1").String(), "- {source: '${MIRROR}/own:1', env: {A: b}}")
	w.publish().ok()
	w.up.Delete("gone/manifests/" + w.up.Digest("gone:1").String())
	for _, name := range []string{"app:1.10", "app:1.9", "app:0.9", "app:2.0-rc1", "app:2", "gone:2", "moves:1", "pinned:1"} {
		w.up.Push(name, TinyList("later", amd64))
	}
	w.up.Requests()
	w.mirror.Requests()
	equal(w, "a source", w.list(pipeline.ListOptions{})[0].Source, w.up.Host+"/app:1.0")
	equal(w, "requests of a plain list", len(w.up.Requests())+len(w.mirror.Requests()), 0)

	var got []string
	for _, n := range w.list(pipeline.ListOptions{Outdated: true}) {
		got = append(got, fmt.Sprint(n.Name, " ", n.Upstream.State, n.Upstream.Newer, n.Upstream.Error))
	}
	equal(w, "upstream", strings.Join(got, "; "),
		"app:1.0 same[1.10 1.9]; app:1.1 same[1.10 1.9]; gone:1 deleted[2]; moves:1 moved[]; own:1 same[]; pinned:1 moved[]")
}

func TestVerifySaysWhatIsRepaired(t *testing.T) {
	for _, format := range []string{"", ", formats: [bundle]"} {
		t.Run(format, func(t *testing.T) {
			w := newWorld(t)
			wrong := TinyImage(arm64, "1")
			wrong.Entry, wrong.Config = arm64, amd64
			w.up.Push("bad:1", List(TinyImage(amd64, "1").Build(), wrong.Build()))
			w.up.Push("good:1", TinyList("1", amd64))
			w.config("signing: {key: cosign.key"+format+"}", "images: [{source: '${UP}/bad:1'}, {source: '${UP}/good:1'}]")
			w.publish().ok()
			for _, lock := range []string{w.options.Lock, ""} {
				w.options.Lock = lock
				images := w.verify().is(pipeline.Healthy, pipeline.Healthy).Images
				equal(w, "the repair", fmt.Sprint(images[0].Repaired, images[0].Repairs), "true map[linux/arm64:relabel]")
				equal(w, "the other is repaired", images[1].Repaired, false)
			}
		})
	}
}

func TestOutdatedFindsNewerReleasesAmongPlatformTags(t *testing.T) {
	w := newWorld(t)
	for _, release := range []string{"6.0", "6.1", "6.2"} {
		w.up.Push("app:amd64-"+release, TinyImage(amd64, release).Build())
	}
	w.config("images: [{source: '${UP}/app', tags: [v6.0, v6.1], platform-tags: {amd64: '{arch}-{version}'}}]")
	w.publish().ok()
	equal(w, "newer", fmt.Sprint(w.list(pipeline.ListOptions{Outdated: true})[0].Upstream.Newer), "[v6.2]")
}
