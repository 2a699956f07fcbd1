//go:build !linux

package buildkit

import "os/exec"

// tieToParent has no counterpart outside Linux.
func tieToParent(*exec.Cmd) {}
