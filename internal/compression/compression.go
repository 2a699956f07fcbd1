// Package compression unpacks layers and archives, within limits. It tells a stream's format from its first bytes,
// since file names and media types are often wrong about that.
package compression

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/compression/gunzip"
	"github.com/fixarch/fixarch/internal/limits"
)

// Format is a way of compressing a tar archive.
type Format string

// The formats that container runtimes unpack.
const (
	None Format = "none"
	Gzip Format = "gzip"
	Zstd Format = "zstd"
)

// Bzip2 is a format of release archives only. Detect never gives it.
const Bzip2 Format = "bzip2"

// MagicBytes is how much of a stream Detect needs.
const MagicBytes = 4

// Detect gives the format of a stream that starts with head.
func Detect(head []byte) Format {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), isSkippableZstdFrame(head):
		return Zstd
	}
	return None
}

func isSkippableZstdFrame(head []byte) bool {
	return len(head) >= MagicBytes && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}

// Options say what a stream is, and what it may ask for.
type Options struct {
	// What names the stream in the error for a limit, as in "a layer".
	What string
	// MaxBytes bounds the unpacked size, and ZstdWindow the decoder's memory. Zero means that of package limits.
	MaxBytes, ZstdWindow int64
	// Bzip2 accepts that format too. No container runtime does.
	Bzip2 bool
	// StrictGzip refuses what `gzip -t` complains of: a reserved flag, and anything but zeros after the last member.
	StrictGzip bool
}

// WindowError is a zstd stream that needs a larger window than Options allow.
type WindowError struct{ limit *limits.Error }

func (e WindowError) Error() string { return e.limit.Error() }
func (e WindowError) Unwrap() error { return e.limit }

// Reader unpacks a stream, whatever its format. A checksum comes after the data that it covers, so nothing that
// was read can be trusted until Read has returned io.EOF.
type Reader struct {
	Format Format
	// Trailing is set at io.EOF if bytes follow the gzip data. tar and gzip pass over them, and Go's own reader fails.
	Trailing bool

	options  Options
	unpacked io.Reader
	size     int64
	release  func()
}

// NewReader looks at the first bytes of source, and unpacks nothing yet. Reading fails once ctx has ended.
func NewReader(ctx context.Context, source io.Reader, options Options) (*Reader, error) {
	options.MaxBytes = cmp.Or(options.MaxBytes, limits.UnpackedBytes)
	options.ZstdWindow = cmp.Or(options.ZstdWindow, limits.ZstdWindow)
	packed := bufio.NewReaderSize(Cancellable(ctx, source), 16<<10)
	head, err := packed.Peek(bzip2MagicBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &Reader{Format: Detect(head), options: options, unpacked: packed, release: func() {}}
	switch {
	case r.Format == Gzip:
		decoder := gunzip.NewReader(packed)
		decoder.Strict = options.StrictGzip
		r.unpacked, r.release = decoder, decoder.Close
	case r.Format == Zstd:
		window := zstd.WithDecoderMaxWindow(uint64(options.ZstdWindow)) //nolint:gosec // it is positive
		decoder, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), window)
		if err != nil {
			return nil, err
		}
		r.unpacked, r.release = decoder, decoder.Close
	case options.Bzip2 && isBzip2(head):
		r.Format = Bzip2
		r.unpacked = bzip2.NewReader(packed)
	}
	// A few packed bytes can stand for gigabytes, so the source alone would notice too late.
	r.unpacked = Cancellable(ctx, r.unpacked)
	return r, nil
}

const bzip2MagicBytes = 10

func isBzip2(head []byte) bool {
	return bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY"))
}

func (r *Reader) Read(p []byte) (int, error) {
	n, err := r.unpacked.Read(p)
	r.size += int64(n)
	switch {
	case r.size > r.options.MaxBytes:
		return 0, r.options.tooLarge()
	case errors.Is(err, gunzip.ErrPadding), errors.Is(err, gunzip.ErrTrailing) && !r.options.StrictGzip:
		r.Trailing = true
		return n, io.EOF
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		what := r.options.What + "'s zstd window in bytes"
		return n, WindowError{&limits.Error{What: what, Limit: r.options.ZstdWindow}}
	}
	return n, err
}

func (o Options) tooLarge() error {
	return &limits.Error{What: o.What + "'s unpacked size in bytes", Limit: o.MaxBytes}
}

// Close frees the decoder, and leaves the source open.
func (r *Reader) Close() { r.release() }

// Cancellable is a reader that fails with the cause of ctx, once that has ended.
func Cancellable(ctx context.Context, r io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return r.Read(p)
	})
}

type readFunc func(p []byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }
