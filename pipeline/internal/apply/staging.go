package apply

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/apply/transfer"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/repair/build"
	"github.com/fixarch/fixarch/pipeline/internal/stage"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/pool"
	"github.com/fixarch/fixarch/recipes"
)

// Staging is a temporary folder through which images go to the builder as OCI layouts,
// so that the builder needs none of the run's registry settings. It writes nowhere else.
type Staging struct {
	pool    *pool.Pool
	fetcher *blob.Fetcher
	record  *transfer.Record
	parent  func() (string, error)

	mu  sync.Mutex
	dir *safefile.Temp
}

// NewStaging makes no folder until one is needed.
func NewStaging(pool *pool.Pool, fetcher *blob.Fetcher) *Staging {
	tempDir := func() (string, error) { return os.TempDir(), nil }
	return &Staging{pool: pool, fetcher: fetcher, record: transfer.NewRecord(fetcher), parent: tempDir}
}

// Dir is the folder, in which builds may make their own.
func (s *Staging) Dir() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir != nil {
		return s.dir.Path, nil
	}
	parent, err := s.parent()
	if err != nil {
		return "", err
	}
	if s.dir, err = safefile.NewTempDir(parent); err != nil {
		return "", fmt.Errorf("%w; point TMPDIR at a folder that can be written", err)
	}
	return s.dir.Path, nil
}

// Subfolder makes no folder until one is needed.
func (s *Staging) Subfolder() (sub build.Staging, remove func()) {
	inner := NewStaging(s.pool, s.fetcher)
	inner.parent = s.Dir
	return inner, inner.Close
}

// Stage copies an image into the folder.
func (s *Staging) Stage(ctx context.Context, n *image.Node, listener stage.Progress) (recipes.Layout, error) {
	dir, err := s.Dir()
	if err != nil {
		return recipes.Layout{}, err
	}
	layout := config.Reference{Layout: filepath.Join(dir, "images"), Repository: "staged"}
	uploader := transfer.Uploader{Record: s.record, Downloading: listener.Downloaded, Wrote: func(int64) {}}
	err = uploader.Tree(ctx, n, []store.Writer{s.pool.Writer(layout)})
	return recipes.Layout{Dir: layout.Layout, Digest: n.Digest}, err
}

// Close removes the folder.
func (s *Staging) Close() {
	if s.dir != nil {
		s.dir.Remove()
	}
}
