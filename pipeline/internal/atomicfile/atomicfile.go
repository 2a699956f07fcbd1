// Package atomicfile writes files that readers see whole or not at all.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write fills a temporary file in path's folder and renames it to path.
func Write(path string, fill func(io.Writer) error) error {
	return WriteVia(filepath.Dir(path), path, fill)
}

// WriteVia is Write with the temporary file in another folder of the same file system.
func WriteVia(scratch, path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(filepath.Join(scratch, ".fixarch-"+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // umask decides
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// WriteBytes is Write for data in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
