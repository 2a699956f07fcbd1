//go:build !unix

package safefile

import (
	"os"
	"time"
)

// On Windows a lock would keep the file from being written and renamed, so age alone tells.
const abandonedAfter = 24 * time.Hour

func markInUse(string) (release func()) { return func() {} }

func removeIfAbandoned(path string) {
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
		_ = os.RemoveAll(path)
	}
}
