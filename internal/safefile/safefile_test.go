package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func namesIn(dir string) (names []string) {
	for _, entry := range Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	return names
}

func TestAFailedWriteKeepsTheOldFileAndLeavesNothing(t *testing.T) {
	dir, full := t.TempDir(), errors.New("full")
	path := filepath.Join(dir, "file")
	Check(WriteBytes(path, []byte("old")))
	err := Write(path, func(w io.Writer) error {
		Must(w.Write([]byte("half")))
		return full
	})
	if content := string(Must(os.ReadFile(path))); !errors.Is(err, full) || content != "old" || len(namesIn(dir)) != 1 {
		t.Errorf("got the error %v, the content %q and the files %v", err, content, namesIn(dir))
	}
}

func TestAWriteSweepsWhatKilledRunsLeftAndSparesALiveOne(t *testing.T) {
	dir := t.TempDir()
	WriteFiles(dir, Data(".fixarch-KILLED.tmp", nil), Data(".fixarch-FOLDER.tmp/a.tar", nil), Data("notes.tmp", nil))
	err := Write(filepath.Join(dir, "slow"), func(io.Writer) error {
		return WriteBytes(filepath.Join(dir, "quick"), nil)
	})
	if names := namesIn(dir); err != nil || !slices.Equal(names, []string{"notes.tmp", "quick", "slow"}) {
		t.Errorf("got the error %v and the files %v", err, names)
	}
}
