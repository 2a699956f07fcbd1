package layout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// A publish relies on blobs that no tag names yet, so a layout is never swept while one runs. Publishers
// share a lock on the oci-layout file, which is never replaced, and a sweeper takes that lock alone.

// Use keeps sweeps out of a layout until the Disk is closed, and if alone, everybody else. It first waits for them.
func (d *Disk) Use(ctx context.Context, dir string, alone bool) error {
	return d.folder(dir).use(ctx, alone, d.options.Waiting)
}

// use does nothing for a layout that does not exist yet: create calls it again.
func (l *folder) use(ctx context.Context, alone bool, waiting func(reason string)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inUse != nil {
		return nil
	}
	// NFS gives an exclusive lock only to a writer, and an unchanged publish must work in a read-only folder.
	lock := flock.New(l.path(ocispec.ImageLayoutFile), flock.SetFlag(os.O_RDONLY))
	try, wait, other := lock.TryRLock, lock.TryRLockContext, "a prune"
	if alone {
		lock = flock.New(lock.Path(), flock.SetFlag(os.O_RDWR))
		try, wait, other = lock.TryLock, lock.TryLockContext, "another run"
	}
	taken, err := try()
	if err == nil && !taken {
		if waiting != nil {
			waiting(fmt.Sprintf("%s: waiting for %s to end", l.dir, other))
		}
		_, err = wait(ctx, 50*time.Millisecond)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("locking %s: %w", l.dir, err)
	}
	l.inUse = lock
	return nil
}

func (l *folder) close() {
	if l.inUse != nil {
		_ = l.inUse.Close()
	}
}

// SweepLayout removes the blobs that neither index.json nor a spared manifest
// leads to, and gives their size. The Disk must use the layout alone.
func (d *Disk) SweepLayout(ctx context.Context, dir string, spared []digest.Digest) (freed int64, err error) {
	index, err := d.folder(dir).index()
	if errors.Is(err, store.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	roots := slices.Clone(spared)
	for _, entry := range index.entries {
		roots = append(roots, entry.Digest)
	}
	graph := image.Graph{}
	if err := graph.Read(ctx, d.Reader(config.Reference{Layout: dir}), roots, false); err != nil {
		return 0, fmt.Errorf("%w; run `fixarch publish --recheck`, and then prune again", err)
	}
	needed := graph.Content()
	files, err := fs.Glob(os.DirFS(dir), ocispec.ImageBlobsDir+"/*/*")
	for _, file := range files {
		blob := digest.Digest(path.Base(path.Dir(file)) + ":" + path.Base(file))
		info, statErr := os.Lstat(filepath.Join(dir, file))
		if needed[blob] || blob.Validate() != nil || statErr != nil {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return freed, err
		}
		if err := os.Remove(filepath.Join(dir, file)); err != nil {
			return freed, err
		}
		freed += info.Size()
	}
	return freed, err
}
