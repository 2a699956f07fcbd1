package cli

import (
	"errors"
	"os"
	"path/filepath"
)

// createFile writes a new file, and fails if it exists.
func createFile(name string, content []byte, mode os.FileMode) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(name)
	}
	return err
}

// createWithFolders is createFile for a file that anyone may read, in a folder that may not exist yet.
func createWithFolders(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil { //nolint:gosec // umask decides
		return err
	}
	return createFile(name, content, 0o644)
}
