//go:build unix

package safefile

import (
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

func TestAWriteKeepsPermissionsAndLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	Check(os.WriteFile("file", nil, 0o600))
	Check(os.Symlink("file", "link"))
	for _, mode := range []os.FileMode{0o600, 0o777} {
		Check(os.Chmod("file", mode))
		Check(WriteBytes("link", []byte(mode.String())))
		content := string(Must(os.ReadFile("file")))
		if got := Must(os.Stat("file")).Mode(); got != mode || content != mode.String() {
			t.Errorf("the file has the mode %v and holds %q, want %v", got, content, mode)
		}
	}
}

func TestAPipeIsWrittenAndNotReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	Check(syscall.Mkfifo("pipe", 0o600))
	read := make(chan []byte)
	go func() { read <- Must(os.ReadFile("pipe")) }()
	Check(WriteBytes("pipe", []byte("through")))
	if got := string(<-read); got != "through" || Must(os.Stat("pipe")).Mode()&os.ModeNamedPipe == 0 {
		t.Errorf("the pipe gave %q", got)
	}
}

func TestAnErrorNamesTheFileThatWasAskedFor(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := WriteBytes("absent/file", nil); !os.IsNotExist(err) || !strings.Contains(err.Error(), "absent/file") {
		t.Errorf("got %v", err)
	}
}
