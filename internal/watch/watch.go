// Package watch keeps what a long-running process has read from files in step with those files.
package watch

import (
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

// settleTime is the coarsest step of a file's time. A second write within it can leave a file looking unchanged.
const settleTime = 2 * time.Second

// Value is read from some files, and read again when it is asked for after one of them has changed.
type Value[T any] struct {
	paths []string
	read  func() (T, error)

	mu    sync.Mutex
	value T
	err   error
	seen  []fs.FileInfo
	// readAgain, if set, is when the files are read whether or not they look changed.
	readAgain time.Time
}

// New reads nothing yet.
func New[T any](read func() (T, error), paths ...string) *Value[T] {
	return &Value[T]{paths: paths, read: read}
}

// Get gives the value. While the files cannot be read it gives the error, with the last value that could be.
func (v *Value[T]) Get() (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.look()
	changed := !slices.EqualFunc(now, v.seen, isSame)
	due := !v.readAgain.IsZero() && time.Now().After(v.readAgain)
	if !changed && !due {
		return v.value, v.err
	}
	value, err := v.read()
	v.seen, v.err, v.readAgain = now, err, time.Time{}
	if err == nil {
		v.value = value
	}
	if changed || err != nil {
		v.readAgain = time.Now().Add(settleTime)
	}
	return v.value, err
}

// look gives nil for a file that is out of reach. Reading it will say why.
func (v *Value[T]) look() []fs.FileInfo {
	infos := make([]fs.FileInfo, len(v.paths))
	for i, path := range v.paths {
		infos[i], _ = os.Stat(path)
	}
	return infos
}

func isSame(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
