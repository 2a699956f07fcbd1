package lock

import (
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// Bare is the entry without what the name held at other times.
func (e Entry) Bare() Entry {
	e.History, e.RolledBackFrom, e.Expired, e.Pruning = nil, nil, nil, nil
	e.Behind, e.LeftOriginal, e.EarlierOriginals = false, "", nil
	return e
}

// RolledBack reports whether the name was moved back by hand.
func (e Entry) RolledBack() bool { return len(e.RolledBackFrom) > 0 }

// Latest is what the name would hold without a rollback.
func (e Entry) Latest() Entry {
	if e.RolledBack() {
		return e.RolledBackFrom[0]
	}
	return e
}

// Kept lists the other digests of the name that stay on the mirror, newest first.
func (e Entry) Kept() []Entry { return slices.Concat(e.RolledBackFrom, e.History) }

// Had reports whether the name held a digest at another time.
func (e Entry) Had(d digest.Digest) bool {
	return slices.Contains(e.Expired, d) ||
		slices.ContainsFunc(e.Kept(), func(kept Entry) bool { return kept.Digest == d })
}

// SameSource reports whether two entries were made from the same source.
func (e Entry) SameSource(other Entry) bool {
	return e.Source == other.Source && e.SourceDigest == other.SourceDigest && maps.Equal(e.Parts, other.Parts)
}

// HoldsAgainst reports whether a rollback stands when the source is as an entry says:
// it does until the source moves to a digest that the name has not been rolled back from or to.
func (e Entry) HoldsAgainst(now Entry) bool {
	return e.RolledBack() && (e.SameSource(now) || slices.ContainsFunc(e.RolledBackFrom, now.SameSource))
}

// After is the entry as it takes the place of an old one, which may be zero.
// The name keeps a number of earlier digests, and the rest expire.
func (e Entry) After(old Entry, keep int) Entry {
	e = e.Bare()
	e.Pruning = old.Pruning
	if e.Digest == old.Digest {
		e.Changed = old.Changed
	}
	e.EarlierOriginals = e.originalsAlike(old, keep)
	var expired []digest.Digest
	for _, earlier := range append([]Entry{old.step()}, old.Kept()...) {
		switch {
		case earlier.Digest == "" || earlier.Digest == e.Digest || e.Had(earlier.Digest):
		case len(e.History) < keep:
			e.History = append(e.History, earlier)
		default:
			expired = append(expired, earlier.Digest)
		}
	}
	for _, d := range append(expired, old.Expired...) {
		if d != e.Digest && !e.Had(d) {
			e.Expired = append(e.Expired, d)
		}
	}
	return e.settleOriginals(old)
}

// Dated is the entry as it takes the place of an old one at a time. Only a new digest changes its day.
func (e Entry) Dated(old Entry, now time.Time) Entry {
	e.Changed = old.Changed
	if e.Digest != old.Digest {
		e.Changed = now.UTC().Format(time.DateOnly)
	}
	return e
}

// Ahead is After for a lock that moves before its mirror does. A rollback holds against the entry that it undid.
func (e Entry) Ahead(old Entry, keep int) Entry {
	if old.HoldsAgainst(e) {
		return old
	}
	ahead := e.After(old, keep)
	ahead.Behind = old.Behind || old.Digest != "" && old.Digest != e.Digest
	return ahead
}

// step is the entry as a history has it.
func (e Entry) step() Entry {
	step := e.Bare()
	step.Unpublished, step.EarlierOriginals = nil, e.EarlierOriginals
	return step
}

// Timeline lists all that a name can be moved to, newest first. The entry itself is at len(RolledBackFrom).
func (e Entry) Timeline() []Entry {
	return slices.Concat(e.RolledBackFrom, []Entry{e.step()}, e.History)
}

// MoveTo is the entry for the name at another place in its Timeline.
func (e Entry) MoveTo(at int) Entry {
	timeline := e.Timeline()
	moved := timeline[at]
	moved.RolledBackFrom, moved.History = timeline[:at:at], timeline[at+1:]
	moved.Unpublished, moved.Expired, moved.Pruning = e.Unpublished, e.Expired, e.Pruning
	return moved.settleOriginals(e)
}

// Expire takes a digest out of the history.
func (e Entry) Expire(d digest.Digest) Entry {
	at := slices.IndexFunc(e.History, func(earlier Entry) bool { return earlier.Digest == d })
	if at < 0 {
		return e
	}
	shorter := e
	shorter.History = slices.Delete(slices.Clone(e.History), at, at+1)
	shorter.Expired = append(slices.Clone(e.Expired), d)
	return shorter.settleOriginals(e)
}

// Manifests has every digest that the lock's names hold or have held, with those of their platforms.
func (f *File) Manifests() map[digest.Digest]bool {
	all := map[digest.Digest]bool{}
	for _, entry := range f.Names {
		for _, d := range slices.Concat(entry.Expired, entry.Originals()) {
			all[d] = true
		}
		for _, step := range entry.Timeline() {
			all[step.Digest] = true
			for _, platform := range step.Platforms {
				all[platform.Digest] = true
				if step.Original {
					all[platform.SourceDigest] = true
				}
			}
		}
	}
	return all
}

// Keeping expires what is past a number of earlier digests.
func (e Entry) Keeping(keep int) Entry {
	for _, earlier := range e.History[min(keep, len(e.History)):] {
		e = e.Expire(earlier.Digest)
	}
	return e
}
