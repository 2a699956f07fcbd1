package lock

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
)

// ErrOverlap means that two runs which share a lock have moved one name to different digests.
var ErrOverlap = errors.New("another run has moved it in the lock meanwhile: run again")

// MovedSince reports whether the name has another digest than in an earlier entry, or has begun or ended a rollback.
func (e Entry) MovedSince(earlier Entry) bool {
	return e.Digest != earlier.Digest || e.RolledBack() != earlier.RolledBack()
}

// reconcile is the entry to write for a run that read one entry, made its own of that, and now finds theirs. If both
// runs have moved the name, the result has both digests, and a rollback stands.
func reconcile(read, ours, theirs Entry) (result Entry, overlap bool) {
	switch {
	case !theirs.MovedSince(read), !theirs.MovedSince(ours):
		return ours, false
	case !ours.MovedSince(read), ours.Digest == "":
		return theirs, false
	case theirs.Digest == "":
		return ours, false
	case theirs.RolledBack():
		result = theirs.rolledBackFrom(ours)
	case ours.RolledBack():
		result = ours.rolledBackFrom(theirs)
	default:
		result = ours.After(theirs, max(len(ours.History), len(theirs.History)))
	}
	result.Behind = true
	return result, true
}

// rolledBackFrom is a rollback that also undoes a later entry.
func (e Entry) rolledBackFrom(later Entry) Entry {
	if e.Digest != later.Digest && !e.Had(later.Digest) {
		e.RolledBackFrom = slices.Concat([]Entry{later.step()}, e.RolledBackFrom)
	}
	return e
}

// Watcher follows a lock that other runs may write.
type Watcher struct {
	Name string

	mu   sync.Mutex
	info fs.FileInfo
	file *File
}

// Now is the lock as it is on disk, which must not be changed. It is parsed again only once it has been replaced.
func (w *Watcher) Now() (*File, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	info, err := os.Stat(w.Name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() { // a pipe can be read only once
		return New(), nil
	}
	if err != nil {
		return nil, err
	}
	if w.info != nil && os.SameFile(w.info, info) && w.info.ModTime().Equal(info.ModTime()) &&
		w.info.Size() == info.Size() {
		return w.file, nil
	}
	file, err := Load(w.Name)
	if err != nil {
		return nil, err
	}
	w.info, w.file = info, file
	return file, nil
}
