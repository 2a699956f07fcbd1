package compression_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/testkit/fixture"
)

var content = strings.Repeat("the program's own bytes, ", 8)

func packed(plain []byte) map[compression.Format][]byte {
	return map[compression.Format][]byte{
		compression.Gzip: fixture.Gzip(plain),
		compression.Zstd: fixture.Must(zstd.NewWriter(nil)).EncodeAll(plain, nil),
	}
}

func walk(ctx context.Context, archive []byte, options compression.Options) (string, error) {
	var all strings.Builder
	err := compression.WalkTar(ctx, bytes.NewReader(archive), options, func(_ *tar.Header, member io.Reader) error {
		_, err := io.Copy(&all, member)
		return err
	})
	return all.String(), err
}

func TestNoFlippedBitOrCutChangesWhatIsRead(t *testing.T) {
	for format, whole := range packed(fixture.Tar(fixture.Data("app", []byte(content)))) {
		for bit := range 8 * len(whole) {
			spoilt := bytes.Clone(whole)
			spoilt[bit/8] ^= 1 << (bit % 8)
			got, err := walk(t.Context(), spoilt, compression.Options{})
			if inChecksum := bit/8 >= len(whole)-4; err == nil && (got != content || inChecksum) {
				t.Errorf("%s: bit %d went unnoticed", format, bit)
			}
		}
		for size := 1; size < len(whole); size++ {
			if _, err := walk(t.Context(), whole[:size], compression.Options{}); err == nil {
				t.Errorf("%s: a cut at %d of %d went unnoticed", format, size, len(whole))
			}
		}
	}
}

// bsdtar pads what it writes to a pipe.
func TestZerosAfterGzipAreIgnored(t *testing.T) {
	padded := append(fixture.Gzip(fixture.Tar(fixture.Data("app", []byte(content)))), make([]byte, 1000)...)
	if got, err := walk(t.Context(), padded, compression.Options{}); got != content || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheUnpackedSizeIsBounded(t *testing.T) {
	zeros := make([]byte, 1<<20)
	for _, plain := range [][]byte{fixture.Tar(fixture.Data("large", zeros)), append(fixture.Tar(), zeros...)} {
		for format, archive := range packed(plain) {
			_, err := walk(t.Context(), archive, compression.Options{What: "an archive", MaxBytes: 1 << 19})
			if !errors.As(err, new(*limits.Error)) || !strings.Contains(err.Error(), "an archive's unpacked size") {
				t.Errorf("%s: got %v", format, err)
			}
		}
	}
}

func TestReadingStopsWithItsContext(t *testing.T) {
	stopped := errors.New("stopped")
	for format, archive := range packed(make([]byte, 1<<20)) {
		ctx, stop := context.WithCancelCause(t.Context())
		r := fixture.Must(compression.NewReader(ctx, bytes.NewReader(archive), compression.Options{}))
		stop(stopped)
		if n, err := io.Copy(io.Discard, r); n != 0 || !errors.Is(err, stopped) || r.Format != format {
			t.Errorf("%s: got %d bytes of %s, and %v", format, n, r.Format, err)
		}
		r.Close()
	}
}

func TestASourceThatFailsAtOnceIsNotTakenForEmpty(t *testing.T) {
	broken := errors.New("reset")
	if _, err := compression.NewReader(t.Context(), iotest.ErrReader(broken), compression.Options{}); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
