package store

import (
	"context"
	"errors"
	"fmt"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Gaps has the blobs and manifests that a run has found missing in its mirrors. A gap is noted before it is filled, so
// whoever reads a mirror and then asks Has learns what was there before the run, however far other images have come.
// A refusal is no gap, since a digest may be given up for one. Its zero value is ready.
type Gaps struct {
	mu   sync.Mutex
	gaps map[sizedBlob]bool
}

// gapAt has no repository for a folder, whose repositories share all content.
func gapAt(mirror Reader, content ocispec.Descriptor) sizedBlob {
	place := mirror.Name()
	if place.Host == "" {
		place.Repository = ""
	}
	return sizedBlob{At(place, content.Digest), content.Size}
}

// Has reports whether a repository has been found to lack a blob or a manifest.
func (g *Gaps) Has(mirror Reader, content ocispec.Descriptor) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.gaps[gapAt(mirror, content)]
}

func (g *Gaps) note(mirror Reader, content ocispec.Descriptor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gaps == nil {
		g.gaps = map[sizedBlob]bool{}
	}
	g.gaps[gapAt(mirror, content)] = true
}

// blobRefuser is a Reader that knows whether its HasBlob has taken a refusal for "no".
type blobRefuser interface{ HasRefusedBlobs() bool }

// NoteBlob is for a blob of which HasBlob has said no.
func (g *Gaps) NoteBlob(mirror Reader, blob ocispec.Descriptor) {
	if refuser, ok := mirror.(blobRefuser); !ok || !refuser.HasRefusedBlobs() {
		g.note(mirror, blob)
	}
}

// LookUp is Lookup for a manifest by its digest, and notes a gap.
func (g *Gaps) LookUp(ctx context.Context, mirror Reader, manifest ocispec.Descriptor) (found bool, _ error) {
	_, err := mirror.Resolve(ctx, manifest.Digest.String())
	if err == nil && mirror.Name().Host == "" {
		// In a folder a manifest is a file like any blob, and one of the wrong size is as good as none.
		err = requireBlob(ctx, mirror, manifest)
	}
	if errors.Is(err, ErrNotFound) {
		g.note(mirror, manifest)
	}
	if Absent(ctx, mirror, manifest.Digest.String(), err) {
		return false, nil
	}
	return err == nil, err
}

func requireBlob(ctx context.Context, mirror Reader, blob ocispec.Descriptor) error {
	if has, err := mirror.HasBlob(ctx, blob); has || err != nil {
		return err
	}
	return ErrNotFound
}

// Unfilled reads a repository as if none of its gaps had been filled.
func (g *Gaps) Unfilled(mirror Reader) Reader { return unfilled{mirror, g} }

type unfilled struct {
	Reader
	gaps *Gaps
}

func (u unfilled) Manifest(ctx context.Context, ref string) (Manifest, error) {
	m, err := u.Reader.Manifest(ctx, ref)
	if err == nil && u.gaps.Has(u.Reader, m.Descriptor()) {
		return Manifest{}, fmt.Errorf("reading %s from %s: %w", ref, u.Name(), ErrNotFound)
	}
	return m, err
}

func (u unfilled) HasBlob(ctx context.Context, blob ocispec.Descriptor) (bool, error) {
	has, err := u.Reader.HasBlob(ctx, blob)
	return has && !u.gaps.Has(u.Reader, blob), err
}
