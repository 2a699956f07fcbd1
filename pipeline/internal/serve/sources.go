package serve

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// sources are the folders and archives that are served as one mirror, from the oldest.
type sources []layout.View

// open reads content from the newest source that can give it.
func (s sources) open(d digest.Digest) (io.ReadSeekCloser, error) {
	failure := fmt.Errorf("%s: %w", d, fs.ErrNotExist)
	for _, source := range slices.Backward(s) {
		content, err := source.Open(d)
		if err == nil {
			return content, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
	}
	return nil, failure
}

// manifest reads a manifest, and checks it against its digest.
func (s sources) manifest(d digest.Digest) (store.Manifest, error) {
	content, err := s.open(d)
	if err != nil {
		return store.Manifest{}, err
	}
	defer content.Close()
	raw, err := store.ReadManifest(content)
	if err != nil {
		return store.Manifest{}, err
	}
	return store.CheckedManifest(raw, "", d.String())
}

// listing is the names of all sources at one moment. It is never changed.
type listing struct {
	// from is what each source had.
	from         []*layout.Names
	repositories map[string]*tags
	sorted       []string
	// strays counts the entries that have no name by which a client could ask for them.
	strays int
}

// tags are one repository's.
type tags struct {
	digests map[string]digest.Digest
	sorted  []string
	// roots also has what earlier sources had under these tags, which pods may have pinned.
	roots []digest.Digest
}

// newListing gives each tag the digest of the last source that has it, as importing them in order would.
func newListing(from []*layout.Names) *listing {
	l := &listing{from: from, repositories: map[string]*tags{}}
	for _, names := range from {
		for name, d := range names.Digests {
			l.add(name, d)
		}
	}
	l.sorted = slices.Sorted(maps.Keys(l.repositories))
	for _, t := range l.repositories {
		t.sorted = slices.Sorted(maps.Keys(t.digests))
	}
	return l
}

func (l *listing) add(name string, d digest.Digest) {
	repository, tag := config.SplitName(name)
	t := l.repositories[repository]
	if tag == "" || t == nil && !isRepository(repository) {
		l.strays++
		return
	}
	if t == nil {
		t = &tags{digests: map[string]digest.Digest{}}
		l.repositories[repository] = t
	}
	t.digests[tag] = d
	t.roots = append(t.roots, d)
}

func isRepository(name string) bool {
	parsed, err := config.ParseMirror("mirror.invalid/" + name)
	return err == nil && name != "" && parsed.Prefix == name
}
