package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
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

// Garbage is the blobs of a layout that nothing needs.
type Garbage struct {
	files []string
	Bytes int64
}

// Garbage finds the blobs to which neither a spared digest leads, nor any entry of index.json but those of some
// names, which are about to go.
func (d *Disk) Garbage(
	ctx context.Context, dir string, spared []digest.Digest, going map[string]bool,
) (garbage Garbage, err error) {
	index, err := d.folder(dir).index()
	if errors.Is(err, store.ErrNotFound) {
		return garbage, nil
	}
	if err != nil {
		return garbage, err
	}
	var tagged []digest.Digest
	for _, entry := range index.entries {
		if !going[entry.Annotations[ocispec.AnnotationRefName]] {
			tagged = append(tagged, entry.Digest)
		}
	}
	graph, from := image.Graph{}, d.Reader(config.Reference{Layout: dir})
	if err := cmp.Or(graph.Read(ctx, from, tagged, false), graph.ReadGuessed(ctx, from, spared)); err != nil {
		return garbage, fmt.Errorf("%w; run `fixarch publish --recheck`, and then prune again", err)
	}
	needed := graph.Content()
	files, err := fs.Glob(os.DirFS(dir), ocispec.ImageBlobsDir+"/*/*")
	for _, file := range files {
		blob := digest.Digest(path.Base(path.Dir(file)) + ":" + path.Base(file))
		if needed[blob] || blob.Validate() != nil {
			continue
		}
		if info, err := os.Lstat(filepath.Join(dir, file)); err == nil {
			garbage.files = append(garbage.files, filepath.Join(dir, file))
			garbage.Bytes += info.Size()
		}
	}
	return garbage, err
}

// SweepLayout removes the garbage. The Disk must have used the layout alone since that was found.
func (g Garbage) SweepLayout(ctx context.Context) error {
	for _, file := range g.files {
		if err := cmp.Or(context.Cause(ctx), os.Remove(file)); err != nil {
			return err
		}
	}
	return nil
}
