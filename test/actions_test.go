package test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/fixarch/fixarch/internal/testkit/rig"
)

// Where GitHub demands that actions be pinned, it demands that of the actions inside an action too.
func TestWhatUsersCopyPinsEveryActionToACommit(t *testing.T) { mustPinActions(t, "ci") }

// A release runs with the right to write, so a moved tag must not change what it runs.
func TestTheProjectsWorkflowsPinEveryActionToACommit(t *testing.T) { mustPinActions(t, ".github") }

func mustPinActions(t *testing.T, dir string) {
	t.Helper()
	// No file can hold its own commit, so the guide has users fill that in.
	const own = "fixarch/fixarch/ci/action@main"
	uses := regexp.MustCompile(`\buses["']?:\s+["']?([^\s"',}]+)`)
	pinned := regexp.MustCompile(`^[\w./-]+@[0-9a-f]{40}$|^docker://\S+@sha256:[0-9a-f]{64}$`)
	folder, found := os.DirFS(filepath.Join(rig.Root(), dir)), 0
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		for _, match := range uses.FindAllStringSubmatch(string(content), -1) {
			found++
			if action := match[1]; action != own && !pinned.MatchString(action) {
				t.Errorf("%s/%s uses %s, which is not pinned to a commit", dir, name, action)
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d uses of an action: %v", found, err)
	}
}
