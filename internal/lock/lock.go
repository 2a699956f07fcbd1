// Package lock reads and writes images.lock.
package lock

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/internal/text"
	"github.com/fixarch/fixarch/pipeline/finding"
)

const (
	version = 1
	// rollbackVersion is for a lock with a rollback in force, which a program that knows only version 1 would undo.
	rollbackVersion = 2
)

// File is a whole lock. Nothing in it holds the mirror's address.
type File struct {
	Version int `json:"lock-version"`
	// Updated has the names that shards changed, so that Merge can tell a new
	// entry from another shard's old copy.
	Updated []string `json:"updated,omitempty"`
	// Names maps "repository:tag" to what was published under it.
	Names map[string]Entry `json:"names"`
}

// Entry is what one name was made from, and what it became.
type Entry struct {
	// Source is the source's repository and tag, without its host.
	Source       string        `json:"source"`
	SourceDigest digest.Digest `json:"source-digest,omitempty"`
	// Parts has the source digest of each of platform-tags.
	Parts    map[string]digest.Digest `json:"parts,omitempty"`
	Settings digest.Digest            `json:"settings"`
	// SettingsWithCredentials is Settings as the first release made it, from a recipe's URLs with their tokens.
	// It is only compared with, and never written.
	SettingsWithCredentials digest.Digest `json:"-"`
	Rules                   int           `json:"rules"`
	Digest                  digest.Digest `json:"digest"`
	// Changed is the day, in UTC, on which the name got the Digest. Earlier releases wrote none.
	Changed string `json:"changed,omitempty"`
	// Platforms, Findings and Notes let an unchanged run report without reading a layer.
	Platforms []Platform        `json:"platforms,omitempty"`
	Findings  []finding.Finding `json:"findings,omitempty"`
	Notes     []string          `json:"notes,omitempty"`
	// Unpublished, on one of a selector's entries, has the tags that it chose and that failed.
	Unpublished []string `json:"unpublished,omitempty"`
	// InPlace means that the name is its own source.
	InPlace bool `json:"in-place,omitempty"`
	// ForeignLayers means that the mirror was given the layers that have urls too.
	ForeignLayers bool `json:"foreign-layers,omitempty"`
	// Original means that the mirror keeps the SourceDigest too, beside the repair.
	Original bool `json:"original,omitempty"`
	// EarlierOriginals became the same Digest, as when only a platform that is left out has changed. Newest first.
	EarlierOriginals []digest.Digest `json:"earlier-originals,omitempty"`

	// History has what the name held before, newest first.
	History []Entry `json:"history,omitempty"`
	// RolledBackFrom has what the name held later, newest first, while a rollback is in force.
	RolledBackFrom []Entry `json:"rolled-back-from,omitempty"`
	// Expired are the digests that have left the history, and await a prune.
	Expired []digest.Digest `json:"expired,omitempty"`
	// LeftOriginal is what the tag of the name's original still holds, though the name has none now. It awaits a prune.
	LeftOriginal digest.Digest `json:"left-original,omitempty"`
	// Pruning has the manifests that a prune which has not ended set out to delete.
	Pruning []digest.Digest `json:"pruning,omitempty"`
	// Behind means that a mirror may have missed a change of the history, or the foreign layers, so the name's tag does
	// not vouch for those.
	Behind bool `json:"behind,omitempty"`
}

// HasSettings reports whether a lock's fingerprint is that of the entry's settings.
func (e Entry) HasSettings(locked digest.Digest) bool {
	return locked == e.Settings || locked != "" && locked == e.SettingsWithCredentials
}

// Repaired reports whether the name has another digest than its source. An entry from an export without a lock has no
// settings, and does not know.
func (e Entry) Repaired() bool { return e.Settings != "" && e.Digest != e.SourceDigest }

// New is an empty lock.
func New() *File { return &File{Version: version, Names: map[string]Entry{}} }

// Load gives an empty lock if the file does not exist.
func Load(name string) (*File, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return New(), nil
	}
	if err != nil {
		return nil, err
	}
	f, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

// ErrNotALock matches the error for a damaged lock, or for another file.
var ErrNotALock = errors.New("this is not a whole fixarch lock")

// Parse reads a lock.
func Parse(data []byte) (*File, error) {
	f := &File{}
	err := json.Unmarshal(text.Decode(data), f)
	switch {
	case f.Version > rollbackVersion:
		return nil, fmt.Errorf("lock version %d needs a newer fixarch: this one reads up to version %d",
			f.Version, rollbackVersion)
	case err != nil || f.Version < version || f.Names == nil:
		return nil, fmt.Errorf("%w: resolve any merge conflict in it, or delete it and publish again", ErrNotALock)
	}
	for name, e := range f.Names {
		if !e.hasValidDigests() {
			return nil, fmt.Errorf("the entry %q has an invalid digest: delete the entry and publish again", name)
		}
	}
	return f, nil
}

func (e Entry) hasValidDigests() bool {
	sources := append(slices.Collect(maps.Values(e.Parts)), e.SourceDigest, e.LeftOriginal)
	listed := slices.Concat(e.Expired, e.EarlierOriginals)
	invalid := func(d digest.Digest) bool { return d != "" && d.Validate() != nil }
	return e.Digest.Validate() == nil && !slices.ContainsFunc(slices.Concat(sources, listed, e.Pruning), invalid) &&
		!slices.Contains(listed, "") &&
		!slices.ContainsFunc(e.Kept(), func(kept Entry) bool { return !kept.hasValidDigests() })
}

// Bytes is the file's content, sorted. People review it, so characters that would hide text are spelled out.
func (f *File) Bytes() []byte {
	written := *f
	written.Version = version
	if slices.ContainsFunc(slices.Collect(maps.Values(f.Names)), Entry.RolledBack) {
		written.Version = rollbackVersion
	}
	return []byte(text.InertJSON(string(encode(&written))))
}

func encode[T *File | Entry](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) //nolint:errchkjson // these types always encode
	return out.Bytes()
}

// Equal reports whether two entries would be written the same.
func (e Entry) Equal(other Entry) bool { return bytes.Equal(encode(e), encode(other)) }

// Update writes entries into the lock as it is on disk now, and leaves the file alone if they change nothing. read is
// the lock that they were made from. An entry with no digest removes its name. Processes update one lock one after
// another. It gives the names that another run has moved too, whose entries then have the digests of both.
func Update(name string, read *File, entries map[string]Entry, sharded bool) (overlaps []string, err error) {
	// A run that changes nothing must work in a folder that cannot be written.
	if f, overlaps, err := updated(name, read, entries, sharded); f == nil {
		return overlaps, err
	}
	err = exclusively(name, func() (err error) {
		var f *File
		if f, overlaps, err = updated(name, read, entries, sharded); f == nil {
			return err
		}
		return safefile.WriteBytes(name, f.Bytes())
	})
	return overlaps, err
}

// updated gives nil if there is nothing to write.
func updated(name string, read *File, entries map[string]Entry, sharded bool) (_ *File, overlaps []string, _ error) {
	f, err := Load(name)
	if err != nil {
		return nil, nil, err
	}
	changed := !sharded && f.Updated != nil
	for name, ours := range entries {
		entry, overlap := reconcile(read.Names[name], ours, f.Names[name])
		if overlap {
			overlaps = append(overlaps, name)
		}
		if !f.Names[name].Equal(entry) {
			f.Names[name] = entry
			f.Updated = append(f.Updated, name)
			changed = true
		}
		if entry.Digest == "" {
			delete(f.Names, name)
		}
	}
	f.Updated = filter.SortedSet(f.Updated)
	if !sharded {
		f.Updated = nil
	}
	// A shard with nothing to do still leaves a lock to merge.
	if _, err := os.Stat(name); !changed && (err == nil || !sharded) {
		return nil, overlaps, nil
	}
	return f, overlaps, nil
}

// Merge joins the locks of shards. An entry that was updated or removed wins over one that was only kept.
func Merge(files []*File) (*File, error) {
	merged := New()
	for _, f := range files {
		for _, name := range f.Updated {
			if _, kept := f.Names[name]; !kept {
				merged.Names[name] = Entry{}
			}
		}
	}
	for _, updatedPass := range []bool{true, false} {
		settled := maps.Clone(merged.Names)
		for _, f := range files {
			for name, entry := range f.Names {
				_, done := settled[name]
				if _, updated := slices.BinarySearch(f.Updated, name); done || updated != updatedPass {
					continue
				}
				earlier, found := merged.Names[name]
				entry.Changed = max(entry.Changed, earlier.Changed) // a run may pass midnight
				if earlier.Changed = entry.Changed; found && !earlier.Equal(entry) {
					return nil, fmt.Errorf("the locks disagree about %s: merge only the shards of one run", name)
				}
				merged.Names[name] = entry
			}
		}
	}
	maps.DeleteFunc(merged.Names, func(_ string, entry Entry) bool { return entry.Digest == "" })
	return merged, nil
}
