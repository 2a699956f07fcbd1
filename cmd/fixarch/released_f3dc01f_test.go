package main

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// recordSecondRelease has a patched image, and one that moves twice and is then rolled back by one step.
// The first state is a split archive, and the last an update to it.
func recordSecondRelease(released func(args string)) {
	moveUpstream := func(build string) {
		WriteFiles("upstream/moving", LayoutFiles("moving:1", TinyList(build, amd64, arm64))...)
	}
	foreign := TinyImage(amd64, "foreign")
	foreign.Entry = arm64
	WriteFiles("upstream/patched", LayoutFiles("patched:1", List(TinyImage(amd64, "own").Build(), foreign.Build()))...)
	WriteFiles(".",
		Data("app-arm64.tgz", Gzip(Tar(Program("bin/app", TinyELF(arm64, "new"))))),
		Data("images.yaml", []byte(`version: 1
mirror: oci:./mirror
platforms: [linux/amd64, linux/arm64]
signing: {key: cosign.key}
history: 3
images:
  - {source: "oci:./upstream/moving:moving:1", names: "moving:1"}
  - source: oci:./upstream/patched:patched:1
    names: patched:1
    patch: {files: {/app: {file: "./app-{arch}.tgz", path: bin/app}}}
`)))
	released("keygen")
	moveUpstream("1")
	released("publish")
	released("export --split 20kB --to first.tar")
	WriteFiles(".", Data("first.lock", Must(os.ReadFile("images.lock"))))
	for _, build := range []string{"2", "3"} {
		moveUpstream(build)
		released("publish")
	}
	released("rollback moving:1")
	released("export --since first.lock --to update.tar")
}

func enterSecondRelease(t *testing.T) (fixarch func(args ...string)) {
	return enterRelease(t, "f3dc01f", recordSecondRelease)
}

var rulesLine = regexp.MustCompile(`"rules": \d+`)

func TestTheSecondReleasesLockKeepsItsHistoryAndRollback(t *testing.T) {
	fixarch := enterSecondRelease(t)
	var lock struct {
		Names map[string]struct {
			History        []lockedName
			RolledBackFrom []lockedName `json:"rolled-back-from"`
		}
	}
	released := Must(os.ReadFile("images.lock"))
	Check(json.Unmarshal(released, &lock))
	moving, mirror := lock.Names["moving:1"], mirrorFiles()
	for _, args := range []string{"verify", "plan", "publish", "publish --locked", "publish --recheck", "publish --refresh"} {
		fixarch(strings.Fields(args)...)
		if !maps.Equal(mirrorFiles(), mirror) {
			t.Fatalf("%s wrote to the mirror", args)
		}
		// An image that is judged again records the rules that it has passed.
		now := Must(os.ReadFile("images.lock"))
		if rulesLine.ReplaceAllString(string(now), "") != rulesLine.ReplaceAllString(string(released), "") {
			t.Fatalf("%s made the lock\n%s\nof\n%s", args, now, released)
		}
	}
	for _, step := range []struct{ args, want string }{
		{"rollback moving:1", moving.History[0].Digest}, {"rollback moving:1 --undo", moving.RolledBackFrom[0].Digest},
	} {
		fixarch(strings.Fields(step.args)...)
		fixarch("verify")
		if got := mirrorTags()["moving:1"]; got != step.want {
			t.Errorf("%s gave %s, want %s", step.args, got, step.want)
		}
	}
}

func TestTheSecondReleasesPatchKeepsItsDigest(t *testing.T) {
	fixarch := enterSecondRelease(t)
	want, mirror := lockedNames("images.lock")["patched:1"], mirrorFiles()
	fixarch("publish", "--only", "patched:1", "--lock", "new.lock")
	if got := lockedNames("new.lock")["patched:1"]; got != want || !maps.Equal(mirrorFiles(), mirror) {
		t.Errorf("without its lock, got %v, want %v and the mirror as it was", got, want)
	}
	if !HasFormerGzip() {
		return
	}
	Check(os.RemoveAll("mirror"))
	fixarch("publish", "--only", "patched:1", "--locked")
	if got := mirrorTags()["patched:1"]; got != want.Digest {
		t.Errorf("on an empty mirror, got %s, want %s", got, want.Digest)
	}
}

func TestTheSecondReleasesSplitArchiveAndUpdateAreImported(t *testing.T) {
	fixarch := enterSecondRelease(t)
	first, last, parts := lockedNames("first.lock"), lockedNames("images.lock"), Must(filepath.Glob("first.tar.0*"))
	if len(parts) < 2 || first["moving:1"] == last["moving:1"] {
		t.Fatalf("the parts are %v, and the update is from %v to %v", parts, first, last)
	}
	Check(errors.Join(os.RemoveAll("mirror"), os.RemoveAll("upstream"), os.Remove("images.lock")))
	for _, step := range []struct {
		archive string
		want    map[string]lockedName
	}{{parts[0], first}, {"update.tar", last}} {
		wantsNewerArchive(t, step.archive)
		fixarch("import", step.archive, "--config", "images.yaml")
		fixarch("verify")
		for name, want := range step.want {
			if got := mirrorTags()[name]; got != want.Digest {
				t.Errorf("%s gave %s %s, want %s", step.archive, name, got, want.Digest)
			}
		}
	}
}
