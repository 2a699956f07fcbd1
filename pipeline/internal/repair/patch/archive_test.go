package patch

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/limits"
	. "github.com/fixarch/fixarch/internal/testkit/fixture"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

const program = "the program's bytes"

// archives each hold the program as app, and then another file.
func archives() map[string][]byte {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	Must(Must(archive.Create("app")).Write([]byte(program)))
	Must(Must(archive.CreateHeader(&zip.FileHeader{Name: "notes"})).Write([]byte("the notes")))
	Check(archive.Close())
	plain := Tar(Data("app", []byte(program)), Data("notes", []byte("the notes")))
	return map[string][]byte{
		"zip": zipped.Bytes(), "gzip": Gzip(plain), "zstd": Must(zstd.NewWriter(nil)).EncodeAll(plain, nil),
		"bzip2": Must(os.ReadFile("testdata/app.tar.bz2")),
	}
}

func extractApp(ctx context.Context, t *testing.T, dir string, archive []byte) (saved, error) {
	source := t.TempDir()
	WriteFiles(source, Data("archive", archive))
	return extract(ctx, dir, filepath.Join(source, "archive"), "app")
}

func TestADamagedArchiveIsRefused(t *testing.T) {
	for format, whole := range archives() {
		if found, err := extractApp(t.Context(), t, t.TempDir(), whole); err != nil || found.digest != digest.FromString(program) {
			t.Errorf("%s, whole: got %s, %v", format, found.digest, err)
		}
		// The damage lies past the member that is wanted.
		at := len(whole) - 3
		if format == "zip" {
			at = bytes.Index(whole, []byte("the notes"))
		}
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		for what, spoilt := range map[string][]byte{"flipped": flipped, "cut short": whole[:len(whole)-2]} {
			if _, err := extractApp(t.Context(), t, t.TempDir(), spoilt); !fault.IsRefusal(err) {
				t.Errorf("%s, %s: got %v", format, what, err)
			}
		}
	}
}

// bsdtar pads what it writes to a pipe.
func TestZerosAfterAnArchiveAreIgnored(t *testing.T) {
	for format, whole := range archives() {
		found, err := extractApp(t.Context(), t, t.TempDir(), append(whole, make([]byte, 1000)...))
		if err != nil || found.digest != digest.FromString(program) {
			t.Errorf("%s: got %s, %v", format, found.digest, err)
		}
	}
}

func TestAReservedFlagOfGzipIsRefused(t *testing.T) {
	for _, flag := range []byte{0x20, 0x40, 0x80} {
		flipped := archives()["gzip"]
		flipped[3] ^= flag
		if _, err := extractApp(t.Context(), t, t.TempDir(), flipped); !fault.IsRefusal(err) {
			t.Errorf("%#x: got %v", flag, err)
		}
	}
}

func TestOnlyZerosMayFollowTheLastGzipMember(t *testing.T) {
	// The first member ends with an entry, so without the second the tar only seems to lack its closing blocks.
	plain := Tar(Data("app", []byte("an older program")), Data("app", []byte(program)))
	first, second := Gzip(plain[:1024]), Gzip(plain[1024:])
	for zeros := range 40 {
		found, err := extractApp(t.Context(), t, t.TempDir(), slices.Concat(first, second, make([]byte, zeros)))
		if err != nil || found.digest != digest.FromString(program) {
			t.Errorf("with %d zeros: got %s, %v", zeros, found.digest, err)
		}
	}
	spoilt := map[string][]byte{
		"one more byte":           slices.Concat(first, second, []byte{0x1f}),
		"a byte after many zeros": slices.Concat(first, second, make([]byte, 200_000), []byte{1}),
		"a member after zeros":    slices.Concat(first, make([]byte, 512), second),
	}
	// These are the second member's magic, its method and its reserved flags.
	for _, bit := range []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 19, 29, 30, 31} {
		flipped := slices.Concat(first, second)
		flipped[len(first)+bit/8] ^= 1 << (bit % 8)
		spoilt[fmt.Sprint("bit ", bit)] = flipped
	}
	for what, archive := range spoilt {
		if _, err := extractApp(t.Context(), t, t.TempDir(), archive); !fault.IsRefusal(err) {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

func TestAStopOrAFailingDiskIsNoRefusal(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for format, archive := range archives() {
		if _, err := extractApp(stopped, t, t.TempDir(), archive); !errors.Is(err, context.Canceled) || fault.IsRefusal(err) {
			t.Errorf("%s, stopped: got %v", format, err)
		}
		if _, err := extractApp(t.Context(), t, filepath.Join(t.TempDir(), "gone"), archive); err == nil || fault.IsRefusal(err) {
			t.Errorf("%s, with nowhere to write: got %v", format, err)
		}
	}
}

func TestAZipThatStatesTooMuchIsNotUnpacked(t *testing.T) {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	Must(archive.CreateRaw(&zip.FileHeader{Name: "large", UncompressedSize64: limits.UnpackedBytes + 1}))
	Check(archive.Close())
	if _, err := extractApp(t.Context(), t, t.TempDir(), zipped.Bytes()); !fault.IsRefusal(err) || !strings.Contains(err.Error(), "unpacked size") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheLastOfARepeatedMemberIsKept(t *testing.T) {
	dir := t.TempDir()
	found := Must(extractApp(t.Context(), t, dir, Tar(Data("app", nil), Data("./app", []byte(program)))))
	if files := Must(os.ReadDir(dir)); len(files) != 1 || found.digest != digest.FromString(program) {
		t.Errorf("got %s, and %d files", found.digest, len(files))
	}
}
