//go:build unix

package sched

import "syscall"

// limit is the soft one, which Go has raised as far as it may.
func limit() int {
	var allowed syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &allowed) != nil {
		return plenty
	}
	return int(min(allowed.Cur, plenty))
}
