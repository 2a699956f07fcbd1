package patch

import (
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/resolve/portable"
	"github.com/fixarch/fixarch/platforms"
)

func TestAPipeIsRefusedAndNotWaitedFor(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	Check(syscall.Mkfifo(pipe, 0o600))
	settings := &config.Patch{Files: []config.PatchFile{{Target: "/app", File: pipe}}}
	if _, err := Inputs(t.Context(), settings, portable.Paths{}, platforms.Platform{}, "", nil); !fault.IsRefusal(err) {
		t.Errorf("got %v", err)
	}
}
