package scan

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
)

// pack gives each regular file a #! line that holds its Uname, by which a test can tell files apart.
func pack(t testing.TB, headers ...tar.Header) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, h := range headers {
		var content string
		if h.Typeflag == tar.TypeReg {
			content = "#!" + h.Uname
		}
		h.Size = int64(len(content))
		err := archive.WriteHeader(&h)
		if _, writeErr := io.WriteString(archive, content); errors.Join(err, writeErr) != nil {
			t.Fatal(err, writeErr)
		}
	}
	_ = archive.Close()
	return out.Bytes()
}

// readLayer scans a stream. One that cannot seek must need no second attempt.
func readLayer(blob io.Reader) (*Layer, error) {
	return Scanner{Memory: sched.ProcessBudget()}.Scan(context.Background(), func() (Download, error) {
		if seeker, ok := blob.(io.Seeker); ok {
			_, _ = seeker.Seek(0, io.SeekStart)
		}
		return Download{Reader: blob}, nil
	})
}

func sampleLayers(t testing.TB) [][]byte {
	plain := pack(t,
		tar.Header{Name: "./bin/app", Typeflag: tar.TypeReg, Mode: 0o755, Uname: "/bin/sh"},
		tar.Header{Name: "../loop", Typeflag: tar.TypeSymlink, Linkname: "/loop"},
		tar.Header{Name: "hard", Typeflag: tar.TypeLink, Mode: 0o755, Linkname: "bin/app"},
		tar.Header{Name: "bin/.wh..wh..opq", Typeflag: tar.TypeReg},
	)
	var zipped bytes.Buffer
	compressor := gzip.NewWriter(&zipped)
	_, _ = compressor.Write(plain)
	_ = compressor.Close()
	encoder, _ := zstd.NewWriter(nil)
	return [][]byte{plain, zipped.Bytes(), encoder.EncodeAll(plain, nil)}
}

func TestEachCompressionGivesTheSameFiles(t *testing.T) {
	for i, data := range sampleLayers(t) {
		layer, err := readLayer(bytes.NewReader(data))
		if err != nil {
			t.Fatal(i, err)
		}
		files := Merge([]*Layer{layer})
		if hard, _ := files.Stat("/hard"); !hard.Runnable || hard.Code.Interpreter != "/bin/sh" {
			t.Errorf("%d: the hard link is %+v", i, hard)
		}
		if _, found := files.Stat("/loop"); found {
			t.Errorf("%d: a link loop leads somewhere", i)
		}
	}
}

func TestABrokenTransferIsNotABadArchive(t *testing.T) {
	broken := errors.New("reset")
	for i, data := range sampleLayers(t) {
		half := data[:len(data)/3]
		if _, err := readLayer(io.MultiReader(bytes.NewReader(half), iotest.ErrReader(broken))); !errors.Is(err, broken) {
			t.Errorf("%d, broken off: %v", i, err)
		}
		if _, err := readLayer(bytes.NewReader(half)); !errors.As(err, new(*MalformedError)) {
			t.Errorf("%d, cut short: %v", i, err)
		}
	}
}

func TestTheEndOfAGzipLayerIsChecked(t *testing.T) {
	whole := sampleLayers(t)[1]
	spoilt := bytes.Clone(whole)
	spoilt[len(spoilt)-6] ^= 1
	for name, data := range map[string][]byte{
		"a wrong checksum": spoilt, "no trailer": whole[:len(whole)-8], "padding": append(whole, 0, 0, 0, 0),
	} {
		if _, err := readLayer(bytes.NewReader(data)); errors.As(err, new(*MalformedError)) == (name == "padding") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLimitsAreNamed(t *testing.T) {
	var huge bytes.Buffer
	_ = tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "a", Size: limits.UnpackedBytes + 1})
	for want, data := range map[string][]byte{
		"unpacked size":    huge.Bytes(),
		"length of a path": pack(t, tar.Header{Name: strings.Repeat("a", limits.PathBytes+1), Typeflag: tar.TypeDir}),
	} {
		_, err := readLayer(bytes.NewReader(data))
		if !errors.As(err, new(*limits.Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
	}
	spent := tally{entries: limits.LayerEntries}
	if err := spent.add(&tar.Header{}); err == nil || !strings.Contains(err.Error(), "number of entries") {
		t.Errorf("one entry too many: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for _, data := range sampleLayers(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		layer, err := readLayer(bytes.NewReader(data))
		if err != nil {
			if !errors.As(err, new(*MalformedError)) && !errors.As(err, new(*limits.Error)) {
				t.Fatalf("content alone gave another kind of error: %v", err)
			}
			return
		}
		files := Merge([]*Layer{layer, layer})
		for _, entry := range entriesUnder(files, "") {
			if _, found := files.Stat(entry.Path); !found && entry.Kind != Symlink {
				t.Fatalf("%q is listed and cannot be found", entry.Path)
			}
		}
	})
}
