package layout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
)

// openTar gives the uncompressed bytes of a file, of standard input, or of an archive that was split into parts.
func (a *archive) openTar(ctx context.Context, name string, stdin io.Reader) (*io.SectionReader, error) {
	if whole, split := parts.Whole(name); split {
		joined, err := parts.Open(ctx, whole)
		if err != nil {
			return nil, err
		}
		return io.NewSectionReader(cancellable{ctx, joined}, 0, joined.Size()), nil
	}
	file, err := a.seekable(ctx, name, stdin)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(cancellable{ctx, file}, 0, info.Size()), nil
}

// cancellable fails once its context has ended, since checking a large archive takes minutes.
type cancellable struct {
	ctx  context.Context //nolint:containedctx // ReadAt has no other way to get it
	file io.ReaderAt
}

func (c cancellable) ReadAt(into []byte, offset int64) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	return c.file.ReadAt(into, offset)
}

// seekable opens a plain tar where it is, and copies a pipe or a compressed tar to a temporary file.
func (a *archive) seekable(ctx context.Context, name string, stream io.Reader) (*os.File, error) {
	var file *os.File
	if name != "-" {
		var err error
		file, err = os.Open(name)
		if err != nil {
			return nil, err
		}
		a.cleanUp = append(a.cleanUp, func() { _ = file.Close() })
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return nil, fmt.Errorf("it is a folder; for an OCI layout write oci:%s", name)
		}
		stream = file
	}
	if stream == nil {
		return nil, errors.New("there is no standard input")
	}
	unpacked, err := compression.NewReader(ctx, stream, compression.Options{What: "an archive"})
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	if file != nil && unpacked.Format == compression.None {
		if _, err := file.Seek(0, io.SeekStart); err == nil {
			return file, nil
		}
	}
	if a.inPlace {
		return nil, ErrNotInPlace
	}
	copied, err := safefile.NewScratch("")
	if err != nil {
		return nil, &TemporaryFileError{err}
	}
	a.cleanUp = append(a.cleanUp, copied.Discard)
	_, err = io.Copy(temporaryWriter{copied}, unpacked)
	return copied.File, err
}

// ErrNotInPlace is how Options.InPlace refuses an archive.
var ErrNotInPlace = errors.New("it is compressed or a pipe, and cannot be read in place: unpack it into a file")

// temporaryWriter tells a failure to write the copy from a failure to read the archive.
type temporaryWriter struct{ file io.Writer }

func (t temporaryWriter) Write(p []byte) (int, error) {
	n, err := t.file.Write(p)
	if err != nil {
		err = &TemporaryFileError{err}
	}
	return n, err
}

// TemporaryFileError is a failure of this machine's disk, which says nothing about the archive.
type TemporaryFileError struct{ Err error }

func (e *TemporaryFileError) Error() string {
	return fmt.Sprintf("the archive could not be copied to a temporary file: %v; free some space, point TMPDIR at a "+
		"larger disk, or name an uncompressed file, which is read where it is", e.Err)
}

func (e *TemporaryFileError) Unwrap() error { return e.Err }
