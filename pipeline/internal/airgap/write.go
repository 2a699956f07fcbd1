package airgap

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/fixarch/fixarch/internal/lock"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/pack"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
)

func fill(ctx context.Context, archive *pack.Archive, through *spool.Spool, out io.Writer) error {
	buffered := bufio.NewWriterSize(out, 1<<20)
	if err := archive.Write(ctx, buffered, through); err != nil {
		return err
	}
	return buffered.Flush()
}

// Stream writes the one archive, with the lock's entries for what it holds.
func (e *Export) Stream(ctx context.Context, through *spool.Spool, out io.Writer) error {
	archive := e.archiveFor("")
	packed := lock.New()
	maps.Copy(packed.Names, e.entries)
	archive.Lock, archive.Facts = packed.Bytes(), e.Facts
	return fill(ctx, archive, through, out)
}

// LeaveOut makes the one archive an update. It comes after the last Collect.
func (e *Export) LeaveOut(earlier pack.Base) (layers int, bytes int64) {
	return e.archiveFor("").LeaveOut(earlier)
}

// WriteParts puts the one archive in numbered parts, and gives their paths, with that of their list last.
func (e *Export) WriteParts(ctx context.Context, through *spool.Spool, to string, size int64) ([]string, error) {
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil { //nolint:gosec // umask decides
		return nil, err
	}
	content, out := io.Pipe()
	var streaming sync.WaitGroup
	streaming.Go(func() { out.CloseWithError(e.Stream(ctx, through, out)) })
	defer streaming.Wait()
	defer func() { _ = content.Close() }() // ends the stream if writing a part fails
	return parts.Write(to, size, content)
}

// Write puts the archive at a path, or with PerImage the archives in a folder.
func (e *Export) Write(ctx context.Context, through *spool.Spool, to string) error {
	if e.PerImage {
		return e.writeEach(ctx, through, to)
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil { //nolint:gosec // umask decides
		return err
	}
	if err := safefile.Write(to, func(out io.Writer) error { return e.Stream(ctx, through, out) }); err != nil {
		return err
	}
	return parts.Remove(to) // those of an earlier export would pass for this one's
}

// writeEach moves the files into place only once all are whole: kubespray trusts any file that it finds.
func (e *Export) writeEach(ctx context.Context, through *spool.Spool, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil { //nolint:gosec // umask decides
		return fmt.Errorf("%w; with --per-image, --to is a folder", err)
	}
	staging, err := safefile.NewTempDir(dir)
	if err != nil {
		return err
	}
	defer staging.Remove()
	for file, archive := range e.archives {
		write := func(out io.Writer) error { return fill(ctx, archive, through, out) }
		if err := safefile.Write(filepath.Join(staging.Path, file), write); err != nil {
			return err
		}
	}
	for file := range e.archives {
		if err := os.Rename(filepath.Join(staging.Path, file), filepath.Join(dir, file)); err != nil {
			return err
		}
	}
	return nil
}
