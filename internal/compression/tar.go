package compression

import (
	"archive/tar"
	"compress/bzip2"
	"context"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/limits"
)

// WalkTar visits each member of a tar, and then reads on to the end of the stream, where its checksum is.
// What visit took can be trusted only if WalkTar succeeds.
func WalkTar(ctx context.Context, source io.Reader, options Options, visit func(*tar.Header, io.Reader) error) error {
	unpacked, err := NewReader(ctx, source, options)
	if err != nil {
		return err
	}
	defer unpacked.Close()
	archive := tar.NewReader(unpacked)
	// The holes of a sparse member never pass through the stream, so sizes are counted and ctx is checked here too.
	content := Cancellable(ctx, archive)
	bytesLeft := unpacked.options.MaxBytes
	for entries := 1; ; entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return readToChecksum(unpacked)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := limits.Check("the number of entries in "+options.What, entries, limits.LayerEntries); err != nil {
			return err
		}
		bytesLeft -= max(header.Size, 0)
		if bytesLeft < 0 {
			return unpacked.options.tooLarge()
		}
		if err := visit(header, content); err != nil {
			return err
		}
	}
}

// readToChecksum reads what follows a tar. As with gzip, it ignores what is not another stream, such as bsdtar's
// padding. Both decoders come upon that only once the checksum before it has held.
func readToChecksum(unpacked io.Reader) error {
	const notBzip2 = bzip2.StructuralError("bad magic value in continuation file")
	_, err := io.Copy(io.Discard, unpacked)
	if errors.Is(err, notBzip2) || errors.Is(err, zstd.ErrMagicMismatch) {
		return nil
	}
	return err
}
