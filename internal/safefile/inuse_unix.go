//go:build unix

package safefile

import (
	"errors"
	"os"
	"syscall"
)

// markInUse takes a lock that the kernel drops however the process ends. Where a file system has no locks, no
// sweep gets one either.
func markInUse(path string) (release func()) {
	file, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	_ = flock(file, syscall.LOCK_SH)
	return func() { _ = file.Close() }
}

func removeIfAbandoned(path string) {
	// NFS gives an exclusive lock only to a writer, and a folder cannot be opened for writing.
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		file, err = os.Open(path)
	}
	if err != nil {
		return
	}
	defer file.Close()
	if flock(file, syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		_ = os.RemoveAll(path)
	}
}

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
