package cli

import (
	"os"
	"path/filepath"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/safefile"
)

// createWithFolders writes a new file that anyone may read, in a folder that may not exist yet.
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
			err = safefile.Create(f.name, f.content, f.mode)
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
