// Package safefile writes files that readers see whole or not at all. Its temporary files do not pile up when
// processes are killed: they have no name, or a later run sweeps them away.
package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write fills a temporary file in path's folder and renames it to path. It first removes the temporary files that
// killed runs left there.
func Write(path string, fill func(io.Writer) error) error {
	Sweep(filepath.Dir(path))
	return WriteVia(filepath.Dir(path), path, fill)
}

// WriteVia keeps the temporary file in another folder of the same file system, and sweeps nothing.
func WriteVia(dir, path string, fill func(io.Writer) error) error {
	temporary, err := NewTempFile(dir)
	if err != nil {
		return err
	}
	defer temporary.Remove()
	file, err := os.OpenFile(temporary.Path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Path, path)
}

// WriteBytes is Write for data in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
