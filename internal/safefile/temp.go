package safefile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const prefix, suffix = ".fixarch-", ".tmp"

// Temp is a temporary file or folder that needs a path. Its process holds a lock on it, so that Sweep can tell it
// from one that a killed run left behind.
type Temp struct {
	Path    string
	release func()
}

// newTempFile makes an empty file in parent.
func newTempFile(parent string) (*Temp, error) {
	return create(parent, func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // umask decides
		if err != nil {
			return err
		}
		return file.Close()
	})
}

// NewTempDir makes a private folder in parent, after a Sweep.
func NewTempDir(parent string) (*Temp, error) {
	Sweep(parent)
	return create(parent, func(path string) error { return os.Mkdir(path, 0o700) })
}

func create(parent string, makeEmpty func(path string) error) (*Temp, error) {
	for {
		path, err := filepath.Abs(filepath.Join(parent, prefix+rand.Text()+suffix))
		if err != nil {
			return nil, err
		}
		if err := makeEmpty(path); err != nil {
			return nil, err
		}
		release := markInUse(path)
		// Another run's Sweep may have come between the making and the lock.
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return &Temp{path, release}, nil
		}
		release()
	}
}

// Remove deletes whatever is still at the path.
func (n *Temp) Remove() {
	_ = os.RemoveAll(n.Path)
	n.release()
}

// Sweep removes what killed runs left in a folder, and spares what a live run is using.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed cannot be swept
	for _, entry := range entries {
		ours := strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), suffix)
		if ours && (entry.IsDir() || entry.Type().IsRegular()) {
			removeIfAbandoned(filepath.Join(dir, entry.Name()))
		}
	}
}

// Scratch is a temporary file with no name.
type Scratch struct {
	*os.File
	named bool
}

// NewScratch makes a file in dir, or in the system's temporary folder if dir is
// empty or cannot be written.
func NewScratch(dir string) (*Scratch, error) {
	file, err := os.CreateTemp(dir, "fixarch-*")
	if err != nil && dir != "" {
		file, err = os.CreateTemp("", "fixarch-*")
	}
	if err != nil {
		return nil, err
	}
	// Windows cannot remove an open file.
	return &Scratch{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// Discard closes and removes the file.
func (f *Scratch) Discard() {
	_ = f.Close()
	if f.named {
		_ = os.Remove(f.Name())
	}
}
