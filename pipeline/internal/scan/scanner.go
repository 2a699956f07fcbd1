package scan

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// MalformedError is a layer that arrived whole and is not a readable tar.
type MalformedError struct{ Cause error }

func (e *MalformedError) Error() string { return "not a readable tar archive: " + e.Cause.Error() }

const (
	// scannerBytes is what every scan holds: the buffers for gzip, for a file's head and for a chunk of records.
	scannerBytes = 640 << 10
	// usualZstdWindow is the largest that zstd uses unless it is told to.
	usualZstdWindow = 8 << 20
)

// Scanner reads a run's layers within its memory budget.
type Scanner struct {
	Memory *sched.Budget
	Spill  *Spill
	// Identifies gives each file an Identity, for Compare, and keeps no text and no dynamic section.
	Identifies bool
}

// Download is a layer that may still be on its way.
type Download struct {
	io.Reader
	// Ended is closed once reading it no longer waits for a registry.
	Ended <-chan struct{}
}

// Scan reads a gzip, zstd or plain tar stream to its end, so that a reader
// which checks a digest has its say. The content decides the compression, since
// media types are often wrong.
func (s Scanner) Scan(ctx context.Context, open func() (Download, error)) (*Layer, error) {
	// Any frame of a stream may ask for a larger window, so only an attempt shows how much memory it takes.
	layer, err := s.attempt(ctx, open, usualZstdWindow)
	if errors.As(err, new(compression.WindowError)) {
		return s.attempt(ctx, open, limits.ZstdWindow)
	}
	return layer, err
}

func (s Scanner) attempt(ctx context.Context, open func() (Download, error), zstdWindow int64) (*Layer, error) {
	// The download goes on while the scan waits for memory.
	blob, err := open()
	if err != nil {
		return nil, err
	}
	own := s.Memory.Scanners.Lease(blob.Ended)
	defer own.Release()
	if err := own.Grow(ctx, scannerBytes); err != nil {
		return nil, err
	}
	buffers := s.Memory.Buffers.Lease(blob.Ended)
	defer buffers.Release()
	r := reader{spill: s.Spill, zstdWindow: zstdWindow, buffers: buffers, identifies: s.Identifies}
	r.grow = func(bytes int64) { _ = buffers.Grow(ctx, bytes) } // if the run is stopped, the next read fails
	return r.read(ctx, blob)
}

// reader makes one attempt at a layer.
type reader struct {
	spill      *Spill
	zstdWindow int64
	identifies bool
	buffers    *sched.Lease
	// grow waits for more memory for the buffers.
	grow func(bytes int64)
	// decoderBytes is the part of that memory which lasts from file to file.
	decoderBytes int64
}

func (r reader) read(ctx context.Context, blob io.Reader) (*Layer, error) {
	unpacked, err := compression.NewReader(ctx, blob, compression.Options{What: "a layer", ZstdWindow: r.zstdWindow})
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	layer, err := r.readUnpacked(ctx, unpacked)
	window, needsWindow := errors.AsType[compression.WindowError](err)
	if errors.As(err, new(*limits.Error)) && !needsWindow {
		return nil, err
	}
	// A transfer fault looks like a bad archive, so it is ruled out first.
	if _, transferErr := io.Copy(io.Discard, compression.Cancellable(ctx, blob)); transferErr != nil {
		return nil, transferErr
	}
	if needsWindow {
		return nil, window
	}
	if err != nil {
		return nil, &MalformedError{err}
	}
	return layer, nil
}

func (r reader) readUnpacked(ctx context.Context, unpacked *compression.Reader) (*Layer, error) {
	layer := &Layer{Compression: unpacked.Format}
	if unpacked.Format == compression.None {
		return layer, r.readTar(ctx, unpacked, layer)
	}
	if unpacked.Format == compression.Zstd {
		r.decoderBytes = r.zstdWindow + 2<<20
		r.grow(r.decoderBytes)
	}
	hash := sha256.New()
	// The buffer lets the hash work on long runs, where the tar reader asks for 512 bytes.
	err := r.readTar(ctx, bufio.NewReaderSize(io.TeeReader(unpacked, hash), 32<<10), layer)
	layer.DiffID = digest.NewDigest(digest.SHA256, hash)
	if unpacked.Trailing {
		layer.Faults.add(Fault{Kind: TrailingBytes})
	}
	return layer, err
}

// tally adds up what a layer has asked for so far.
type tally struct {
	entries, names, unpacked int64
}

func (t *tally) add(h *tar.Header) error {
	t.entries++
	t.names += int64(len(h.Name) + len(h.Linkname))
	t.unpacked += 512 + min(max(h.Size, 0), limits.UnpackedBytes)
	return errors.Join(
		limits.Check("the number of entries in a layer", t.entries, limits.LayerEntries),
		limits.Check("the length of a path in a layer", max(len(h.Name), len(h.Linkname)), limits.PathBytes),
		limits.Check("the total length of a layer's paths", t.names, limits.NameBytes),
		limits.Check("a layer's unpacked size in bytes", t.unpacked, limits.UnpackedBytes),
	)
}

func (r reader) readTar(ctx context.Context, unpacked io.Reader, into *Layer) error {
	archive := tar.NewReader(unpacked)
	member := compression.Cancellable(ctx, archive) // the holes of a sparse one never pass through the stream
	contents := contentReader{file: bufio.NewReaderSize(nil, sniffBytes), collector: dynamic.Collector{Grow: r.grow}}
	records := recordWriter{layer: into, spill: r.spill}
	var asked tally
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Runtimes read past the tar's end too, to the compression's own checksum.
			_, err = io.Copy(io.Discard, unpacked)
			return cmp.Or(err, records.flush())
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := asked.add(header); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		record := describe(header)
		into.Faults.checkHeader(header, record)
		if r.identifies {
			record.content, err = contents.identify(member, record, header)
		} else if record.kind == Regular {
			record.content, err = contents.read(member, record, header.Size)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("%s: %w", record.path, err)
		}
		if err := records.write(record); err != nil {
			return err
		}
		r.buffers.ShrinkTo(r.decoderBytes)
	}
}
