package layout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

func (l *folder) index() (*catalog, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := l.path(ocispec.ImageIndexFile)
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no OCI layout at %s: index.json %w", l.dir, store.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	if l.read != nil && os.SameFile(l.read, info) &&
		l.read.ModTime().Equal(info.ModTime()) && l.read.Size() == info.Size() {
		return l.catalog, nil
	}
	raw, err := os.ReadFile(name)
	if err == nil && l.written != nil && bytes.Equal(raw, l.written.raw) {
		l.read, l.catalog = info, l.written
		return l.catalog, nil
	}
	var index ocispec.Index
	if err := cmp.Or(err, json.Unmarshal(raw, &index)); err != nil {
		return nil, fmt.Errorf("%s cannot be read (%w): %s", name, err, restoreAdvice)
	}
	l.read, l.catalog = info, newCatalog(index.Manifests, raw)
	return l.catalog, nil
}

// indexEdits are the changes that go into one write of index.json. The file is replaced whole, so the tags that are
// ready at one moment share a write, and each of them returns only once that write is on the disk.
type indexEdits struct {
	// entries has each name's new entry, or nil to remove the name.
	entries map[string]*indexEntry
	done    chan struct{}
	err     error
}

func (l *folder) tag(ctx context.Context, name string, entry ocispec.Descriptor) error {
	entry.Annotations = map[string]string{ocispec.AnnotationRefName: name}
	raw, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	return l.editIndex(ctx, name, &indexEntry{raw, entry, name})
}

// editIndex replaces a name's entries with one, or with none. The first to join a write carries it out, once the
// write before it has ended.
func (l *folder) editIndex(ctx context.Context, name string, entry *indexEntry) error {
	l.mu.Lock()
	edits := l.pending
	first := l.pending == nil
	if first {
		edits = &indexEdits{entries: map[string]*indexEntry{}, done: make(chan struct{})}
		l.pending = edits
	}
	edits.entries[name] = entry
	l.mu.Unlock()
	if !first {
		<-edits.done
		return edits.err
	}
	defer close(edits.done)
	l.writing.Lock()
	defer l.writing.Unlock()
	closeToOthers := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.pending == edits {
			l.pending = nil
		}
	}
	defer closeToOthers()
	edits.err = l.locked(ctx, func() error {
		closeToOthers()
		return l.rewriteIndex(edits.entries)
	})
	return edits.err
}

// rewriteIndex parses the file only if somebody else has written it since this run did.
func (l *folder) rewriteIndex(changes map[string]*indexEntry) error {
	name := l.path(ocispec.ImageIndexFile)
	raw, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if l.file == nil || !bytes.Equal(raw, l.file.raw) {
		if l.file, err = parseIndexFile(raw); err != nil {
			return fmt.Errorf("%s is not an OCI index: %s", name, restoreAdvice)
		}
	}
	l.file = l.file.with(changes)
	entries := filter.Map(l.file.entries, func(entry *indexEntry) ocispec.Descriptor { return entry.descriptor })
	l.mu.Lock()
	l.written = newCatalog(entries, l.file.raw)
	l.mu.Unlock()
	err = safefile.WriteBytes(name, l.file.raw)
	// A file's number can be used again, and its time is coarse, so only its content is sure to tell it apart.
	l.mu.Lock()
	l.read = nil
	l.mu.Unlock()
	return err
}

// indexFile is an index.json with its entries sorted by name, and other tools' entries and keys as they are.
type indexFile struct {
	raw     []byte
	keys    map[string]json.RawMessage
	entries []*indexEntry
}

type indexEntry struct {
	raw        []byte
	descriptor ocispec.Descriptor
	name       string
}

func byName(a, b *indexEntry) int { return strings.Compare(a.name, b.name) }

func parseIndexFile(raw []byte) (*indexFile, error) {
	file := &indexFile{raw: raw}
	var compact bytes.Buffer
	var entries []json.RawMessage
	if err := json.Compact(&compact, raw); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(compact.Bytes(), &file.keys); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(file.keys["manifests"], &entries); err != nil {
		return nil, err
	}
	for _, raw := range entries {
		entry := &indexEntry{raw: raw}
		if err := json.Unmarshal(raw, &entry.descriptor); err != nil {
			return nil, err
		}
		entry.name = entry.descriptor.Annotations[ocispec.AnnotationRefName]
		file.entries = append(file.entries, entry)
	}
	slices.SortStableFunc(file.entries, byName)
	return file, nil
}

func (f *indexFile) with(changes map[string]*indexEntry) *indexFile {
	changed := &indexFile{keys: f.keys, entries: slices.Clone(f.entries)}
	size := len(f.raw)
	for name, entry := range changes {
		from, _ := slices.BinarySearchFunc(changed.entries, &indexEntry{name: name}, byName)
		to := from
		for to < len(changed.entries) && changed.entries[to].name == name {
			to++
		}
		changed.entries = slices.Delete(changed.entries, from, to)
		if entry != nil {
			changed.entries = slices.Insert(changed.entries, from, entry)
			size += len(entry.raw) + 1
		}
	}
	changed.raw = changed.encode(make([]byte, 0, size+1))
	return changed
}

// encode joins text that is valid already. The JSON encoder would check every entry again.
func (f *indexFile) encode(text []byte) []byte {
	before := byte('{')
	for _, key := range slices.Sorted(maps.Keys(f.keys)) {
		quoted, _ := json.Marshal(key) //nolint:errchkjson // text always encodes
		text = append(append(append(text, before), quoted...), ':')
		before = ','
		if key != "manifests" {
			text = append(text, f.keys[key]...)
			continue
		}
		text = append(text, '[')
		for i, entry := range f.entries {
			if i > 0 {
				text = append(text, ',')
			}
			text = append(text, entry.raw...)
		}
		text = append(text, ']')
	}
	return append(text, "}\n"...)
}
