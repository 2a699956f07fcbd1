package text

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
)

func TestBinaryDataIsRefusedEarly(t *testing.T) {
	lines := strings.Repeat("r.io/pause:3.10\n", 20_000)
	var archive, packed bytes.Buffer
	_ = tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "images.txt", Size: int64(len(lines))})
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte("nginx\n"))
	_ = packer.Close()
	random := make([]byte, 4*chunkBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for name, start := range map[string]string{
		"a tar of text":             archive.String() + lines,
		"zeros":                     string(make([]byte, 4*chunkBytes)),
		"erased flash":              strings.Repeat("\xff", 4*chunkBytes),
		"compressed data":           string(random),
		"a script with its archive": lines + string(random),
	} {
		file := io.MultiReader(strings.NewReader(start), iotest.ErrReader(errors.New("read too far")))
		if _, err := ReadAll(file); !errors.Is(err, errBinary) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := ReadAll(&packed); !errors.Is(err, errBinary) {
		t.Errorf("a small gzip file: got %v", err)
	}
}

func TestTextOfAnySizeIsReadAsItIs(t *testing.T) {
	for name, file := range map[string]string{
		"empty":                 "",
		"large":                 strings.Repeat("a: b\r\n", chunkBytes),
		"Latin-1":               "# caf\xe9\x1a",
		"padded":                "nginx\n" + string(make([]byte, 500)),
		"coloured":              "\x1b[33mWarning\x1b[0m",
		"Cyrillic in UTF-16":    "\xff\xfe\x34\x04\x30\x04",
		"UTF-16 without a mark": "a\x00:\x00 \x00b\x00",
	} {
		if got, err := ReadAll(strings.NewReader(file)); err != nil || string(got) != file {
			t.Errorf("%s: got %d bytes and %v", name, len(got), err)
		}
	}
}
