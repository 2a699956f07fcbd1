package patch

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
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
