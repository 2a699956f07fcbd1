package buildkit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fixarch/fixarch/platforms"
)

func TestAFailedSSHLoginAsksForNoDocker(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	script := "#!/bin/sh\necho Permission denied >&2\nexit 255\n"
	if err := os.WriteFile(filepath.Join(dir, "ssh"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	builder := New([]Daemon{{Address: "ssh://builder.invalid"}}, "")
	defer builder.Close()
	_, err := builder.Native(t.Context(), platforms.Platform{OS: "linux", Architecture: "arm64"})
	if said := fmt.Sprint(err); strings.Contains(said, "Docker") || !strings.Contains(said, "find buildctl there") {
		t.Errorf("got %s", said)
	}
}

func TestAProxysPageIsLeftOut(t *testing.T) {
	const answer = "HTTP/1.1 403 Forbidden\r\nServer: squid\r\n\r\n<html lang=\"en\">"
	err := fmt.Errorf("desc = %q", fmt.Sprintf("failed to do connect handshake, response: %q", answer))
	got := brief{err}
	if got.Error() != `desc = "the proxy answered 403 Forbidden"` || !errors.Is(got, err) {
		t.Errorf("got %s", got)
	}
}
