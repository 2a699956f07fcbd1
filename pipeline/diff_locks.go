package pipeline

import (
	"errors"
	"maps"
	"slices"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/pipeline/internal/run"
)

// LockFile is a lock's bytes, and what to call it.
type LockFile struct {
	Name    string
	Content []byte
}

// NameDiff is a name that differs between two locks.
type NameDiff struct {
	Name string `json:"name"`
	// Change is added, removed, moved, repaired, rolled-back or changed. docs/reports.md tells them apart.
	Change string      `json:"change"`
	Old    *LockedName `json:"old,omitempty"`
	New    *LockedName `json:"new,omitempty"`
}

// DiffLocks compares two locks. One that is damaged is a UsageError.
func DiffLocks(before, after LockFile) (*Diff, error) {
	var sides []map[string]lock.Entry
	var names []string
	for _, file := range []LockFile{before, after} {
		parsed, err := lock.Parse(file.Content)
		if errors.Is(err, lock.ErrNotALock) { // the usual advice is to delete the file, and it may be any file
			return nil, run.Usage("%s: %w: name two locks, with no merge conflict in them, or two images",
				file.Name, lock.ErrNotALock)
		}
		if err != nil {
			return nil, run.Usage("%s: %w", file.Name, err)
		}
		sides = append(sides, parsed.Names)
		names = filter.SortedSet(names, slices.Collect(maps.Keys(parsed.Names)))
	}
	diff := &Diff{
		Version: reportVersion, Command: "diff", Kind: "locks", Old: before.Name, New: after.Name, Names: []NameDiff{},
	}
	for _, name := range names {
		old, now := sides[0][name], sides[1][name]
		if change := changeOf(old, now); change != "" {
			diff.Names = append(diff.Names, NameDiff{name, change, lockedName(name, old), lockedName(name, now)})
		}
	}
	diff.Changed, diff.Unchanged = len(diff.Names) > 0, len(names)-len(diff.Names)
	return diff, nil
}

// changeOf gives "" if the two entries put the same on a mirror, from the same source.
func changeOf(old, now lock.Entry) string {
	sameDigest := func(a, b lock.Entry) bool { return a.Digest == b.Digest }
	switch {
	case old.Digest == "":
		return "added"
	case now.Digest == "":
		return "removed"
	case slices.ContainsFunc(now.RolledBackFrom, func(later lock.Entry) bool { return sameDigest(later, old) }):
		return "rolled-back"
	case old.Digest != now.Digest && old.SameSource(now) && now.Repaired():
		return "repaired"
	case old.Digest != now.Digest:
		return "moved"
	case !old.SameSource(now), old.Original != now.Original, old.RolledBack() != now.RolledBack(),
		!slices.EqualFunc(old.Kept(), now.Kept(), sameDigest):
		return "changed"
	}
	return ""
}
