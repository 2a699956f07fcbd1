//go:build !unix

package cli

import "os/exec"

// endWithChildren does nothing where there are no process groups: only the command itself is ended.
func endWithChildren(*exec.Cmd) {}
