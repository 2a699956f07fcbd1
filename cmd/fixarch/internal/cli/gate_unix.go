//go:build unix

package cli

import (
	"os/exec"
	"syscall"
)

// endWithChildren makes a command's context end all that it has started too.
func endWithChildren(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}
