package watch

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestAValueFollowsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, reads := filepath.Join(t.TempDir(), "file"), 0
		value := New(func() (string, error) {
			reads++
			content, err := os.ReadFile(file)
			return string(content), err
		}, file)
		expect := func(want string, fails bool, wantReads int) {
			t.Helper()
			if got, err := value.Get(); got != want || (err != nil) != fails || reads != wantReads {
				t.Fatalf("got %q and %v after %d reads, want %q after %d", got, err, reads, want, wantReads)
			}
		}
		expect("", true, 1)
		Check(os.WriteFile(file, []byte("one"), 0o600))
		expect("one", false, 2)
		expect("one", false, 2)

		// On a file system with a coarse clock, this write leaves no trace.
		written := Must(os.Stat(file)).ModTime()
		Check(os.WriteFile(file, []byte("two"), 0o600))
		Check(os.Chtimes(file, written, written))
		time.Sleep(2 * settleTime)
		expect("two", false, 3)
		time.Sleep(time.Hour)
		expect("two", false, 3)

		Check(os.Remove(file))
		expect("two", true, 4)
		Check(os.WriteFile(file, []byte("three"), 0o600))
		expect("three", false, 5)
	})
}
