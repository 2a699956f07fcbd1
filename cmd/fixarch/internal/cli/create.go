package cli

import (
	"os"
	"path/filepath"

	"github.com/fixarch/fixarch/internal/safefile"
)

// createWithFolders writes a new file that anyone may read, in a folder that may not exist yet.
func createWithFolders(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil { //nolint:gosec // umask decides
		return err
	}
	return safefile.Create(name, content, 0o644)
}
