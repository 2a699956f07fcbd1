package layout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Marker is the content of the oci-layout file.
const Marker = `{"imageLayoutVersion":"1.0.0"}`

const (
	emptyIndex    = `{"schemaVersion":2,"mediaType":"` + ocispec.MediaTypeImageIndex + `","manifests":[]}`
	restoreAdvice = "restore it, or remove it and publish again"
)

// folder is an OCI layout in a folder. Every file is written under another name
// and renamed, and index.json is changed under a lock that other processes honour.
type folder struct {
	dir    string
	rehash bool

	// writes bounds the blobs on their way into all folders.
	writes *sched.Limiter

	created atomic.Bool
	// writing is held while the layout is made or index.json is changed. file is the last that this run wrote.
	writing sync.Mutex
	file    *indexFile

	mu sync.Mutex
	// catalog is of the file that read describes, and written of the one that this run last wrote.
	read             fs.FileInfo
	catalog, written *catalog
	pending          *indexEdits
	// inUse keeps sweeps and publishes apart.
	inUse *flock.Flock
}

func (l *folder) path(name string) string { return filepath.Join(l.dir, filepath.FromSlash(name)) }

func (l *folder) open(name string) (io.ReadCloser, error) { return os.Open(l.path(name)) }

// has takes a size below zero for any size.
func (l *folder) has(blob ocispec.Descriptor) bool {
	info, err := os.Stat(l.path(BlobPath(blob.Digest)))
	if err != nil || blob.Size >= 0 && info.Size() != blob.Size {
		return false
	}
	if !l.rehash {
		return true
	}
	file, err := l.open(BlobPath(blob.Digest))
	if err != nil {
		return false
	}
	defer file.Close()
	actual, err := blob.Digest.Algorithm().FromReader(file)
	return err == nil && actual == blob.Digest
}

// locked runs edit while no other goroutine or process changes index.json.
func (l *folder) locked(ctx context.Context, edit func() error) error {
	lock := flock.New(l.path(".fixarch.lock"), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", l.dir, err)
	}
	return errors.Join(edit(), lock.Unlock())
}

func (l *folder) create(ctx context.Context) error {
	if l.created.Load() {
		return nil
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.created.Load() {
		return nil
	}
	//nolint:gosec // a mirror is public; umask decides
	if err := os.MkdirAll(l.path("blobs/sha256"), 0o777); err != nil {
		return err
	}
	safefile.Sweep(l.dir)
	err := l.locked(ctx, func() error {
		for _, file := range [][2]string{
			{ocispec.ImageLayoutFile, Marker},
			{ocispec.ImageIndexFile, emptyIndex},
		} {
			if _, err := os.Stat(l.path(file[0])); errors.Is(err, fs.ErrNotExist) {
				if err := safefile.WriteBytes(l.path(file[0]), []byte(file[1])); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = l.use(ctx, false, nil)
	l.created.Store(err == nil)
	return err
}

type writer struct {
	reader
	folder *folder
}

func (w *writer) PutBlob(ctx context.Context, blob ocispec.Descriptor, _ string, open store.Opener) error {
	if err := w.folder.create(ctx); err != nil || w.folder.has(blob) {
		return err
	}
	return store.RetryYielded(func() error { return w.folder.writeBlob(ctx, blob, open) })
}

func (l *folder) writeBlob(ctx context.Context, blob ocispec.Descriptor, open store.Opener) error {
	body, err := open()
	if err != nil {
		return err
	}
	defer body.Close()
	release, err := l.writes.Acquire(ctx)
	if err != nil {
		return err
	}
	defer release()
	store.YieldIf(body, l.writes.HasWaiters)
	name := l.path(BlobPath(blob.Digest))
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil { //nolint:gosec // as in create
		return err
	}
	return safefile.WriteVia(l.dir, name, func(file io.Writer) error {
		_, err := io.Copy(file, body)
		return err
	})
}

func (w *writer) PutManifest(ctx context.Context, ref string, m store.Manifest) error {
	if err := w.PutBlob(ctx, m.Descriptor(), "", store.FromBytes(m.Raw)); err != nil || store.IsDigest(ref) {
		return err
	}
	return w.folder.tag(ctx, w.name.Repository+":"+ref, m.Descriptor())
}

// Delete removes a tag. In a layout a manifest is a blob, which goes with the others in Sweep.
func (w *writer) Delete(ctx context.Context, ref string) error {
	if store.IsDigest(ref) {
		return nil
	}
	return w.folder.editIndex(ctx, w.name.Repository+":"+ref, nil)
}
