package lock

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// exclusively keeps other processes from editing a lock meanwhile. The lock itself is replaced by a rename, so
// they lock a guard file beside it, which is there only during an edit.
func exclusively(name string, edit func() error) error {
	guard, err := takeGuard(filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".busy"))
	if errors.Is(err, errors.ErrUnsupported) {
		return edit()
	}
	if err != nil {
		return err
	}
	err = edit()
	removed := os.Remove(guard.Path()) == nil
	err = errors.Join(err, guard.Unlock())
	if !removed { // Windows removes a file only while nobody has it open
		_ = os.Remove(guard.Path())
	}
	return err
}

func takeGuard(path string) (*flock.Flock, error) {
	for {
		// NFS gives an exclusive lock only to a writer.
		guard := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
		if err := guard.Lock(); err != nil {
			return nil, err
		}
		locked, err := guard.Stat()
		if err != nil {
			return nil, errors.Join(err, guard.Unlock())
		}
		// The one before us has removed the file that we waited on, and a third may hold a new one.
		if current, err := os.Stat(path); err == nil && os.SameFile(locked, current) {
			return guard, nil
		}
		if err := guard.Unlock(); err != nil {
			return nil, err
		}
	}
}
