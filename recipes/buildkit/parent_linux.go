package buildkit

import (
	"os/exec"
	"syscall"
)

// tieToParent stops the daemon even if fixarch is killed.
func tieToParent(daemon *exec.Cmd) {
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
}
