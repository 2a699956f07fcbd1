package cli

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/fixarch/fixarch/internal/filter"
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
	return createAll([]newFile{{name, content, 0o644}})
}

type newFile struct {
	name    string
	content []byte
	mode    os.FileMode
}

func namesOf(files []newFile) []string {
	return filter.Map(files, func(f newFile) string { return f.name })
}

// createAll writes all of some new files and their folders, or none of the files.
func createAll(files []newFile) error {
	for i, f := range files {
		err := os.MkdirAll(filepath.Dir(f.name), 0o777) //nolint:gosec // umask decides
		if err == nil {
			err = createFile(f.name, f.content, f.mode)
		}
		if err == nil {
			continue
		}
		for _, written := range files[:i] {
			_ = os.Remove(written.name)
		}
		return err
	}
	return nil
}
