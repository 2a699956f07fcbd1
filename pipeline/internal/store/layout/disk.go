// Package layout reads OCI layouts in folders and in archives, and writes those in folders.
package layout

import (
	"cmp"
	"context"
	"io"
	"path/filepath"

	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Options are the settings that all layouts share.
type Options struct {
	// Stdin is the archive named "-".
	Stdin io.Reader
	// Rehash makes a folder read a blob before it says that it has it.
	Rehash bool
	// InPlace refuses an archive that would have to be copied before it is read.
	InPlace bool
	// Waiting, if set, is told when another process has a folder locked.
	Waiting func(reason string)
}

// Disk opens folders and archives, each of them once.
type Disk struct {
	ctx       context.Context //nolint:containedctx // an archive is opened once for all of its readers
	options   Options
	writes    *sched.Limiter
	realPaths sched.Once[string, string]
	folders   sched.Once[string, *folder]
	archives  sched.Once[string, *archive]
}

// NewDisk opens nothing yet. Unpacking an archive ends when ctx does.
func NewDisk(ctx context.Context, options Options) *Disk {
	return &Disk{ctx: ctx, options: options, writes: sched.NewLimiter(sched.OpenFiles().Writes)}
}

// Close releases locks and temporary files.
func (d *Disk) Close() {
	for _, a := range d.archives.Values() {
		a.close()
	}
	for _, f := range d.folders.Values() {
		f.close()
	}
}

// Reader reads a repository of a folder or an archive.
func (d *Disk) Reader(ref config.Reference) store.Reader {
	return &reader{files: d.local(ref), name: store.Repository(ref)}
}

// Writer reads and writes a repository of a folder.
func (d *Disk) Writer(ref config.Reference) store.Writer {
	f := d.folder(ref.Layout)
	return &writer{reader{files: f, name: store.Repository(ref)}, f}
}

// folder is the same for every path that leads to it, so that a run never waits for a lock of its own.
func (d *Disk) folder(dir string) *folder {
	target := d.realPaths.Get(dir, func() string {
		target, _ := filepath.EvalSymlinks(dir)
		return cmp.Or(target, dir)
	})
	open := func() *folder { return &folder{dir: dir, rehash: d.options.Rehash, writes: d.writes} }
	return d.folders.Get(target, open)
}

func (d *Disk) archive(name string) *archive {
	return d.archives.Get(name, func() *archive { return newArchive(d.ctx, name, d.options) })
}

func (d *Disk) local(ref config.Reference) files {
	if ref.Layout != "" {
		return d.folder(ref.Layout)
	}
	return d.archive(ref.Archive)
}
