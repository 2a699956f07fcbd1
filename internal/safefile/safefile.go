// Package safefile writes files that readers see whole or not at all. Its temporary files do not pile up when
// processes are killed: they have no name, or a later run sweeps them away.
package safefile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Write replaces a file whole, and keeps its permissions and any symbolic link to it. A pipe or a device cannot be
// replaced, so it is written as it is.
func Write(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return writeTo(path, func(file *os.File) error { return fill(file) })
	}
	Sweep(filepath.Dir(path))
	return WriteVia(filepath.Dir(path), path, fill)
}

// WriteBytes is Write for data in memory.
func WriteBytes(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Create writes a new file, and fails if it exists.
func Create(path string, content []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// WriteVia fills a temporary file in dir, which must be on path's file system, and renames it to path.
func WriteVia(dir, path string, fill func(io.Writer) error) error {
	temporary, err := newTempFile(dir)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		failed.Path = path // the temporary name would mean nothing to the user
	}
	if err != nil {
		return err
	}
	defer temporary.Remove()
	err = writeTo(temporary.Path, func(file *os.File) error {
		if replaced, err := os.Stat(path); err == nil {
			_ = file.Chmod(replaced.Mode().Perm()) // some file systems have no permissions
		}
		if err := fill(file); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	return os.Rename(temporary.Path, path)
}

func writeTo(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Close())
}
