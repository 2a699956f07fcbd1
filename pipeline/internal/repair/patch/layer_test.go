package patch

import (
	"archive/tar"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/fixarch/fixarch/internal/testkit/fixture"
)

// varied has stretches of text, of zeros and of noise, so that the compressor makes each of its choices.
func varied() (data []byte) {
	random := rand.NewPCG(1, 2)
	for len(data) < 3<<20 {
		kind, length := random.Uint64()%4, random.Uint64()%40_000
		for range length {
			switch number := random.Uint64(); kind {
			case 0:
				data = fmt.Appendf(data, "symbol%d ", number%300)
			case 1:
				data = append(data, 0)
			case 2:
				data = append(data, byte(number&(number>>8)))
			default:
				data = append(data, byte(number))
			}
		}
	}
	return data
}

// Mirrors hold these. The entries need each extension of the tar format that a patch can need.
func TestALayerHasItsGoldenDigests(t *testing.T) {
	dir := t.TempDir()
	WriteFiles(dir, Data("content", varied()))
	long := "/" + strings.Repeat("long/", 60) + "naïve"
	entries := []entry{
		{Header: tar.Header{Typeflag: tar.TypeLink, Name: "/link", Linkname: long}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "/long", Mode: 0o2775, Uid: 1 << 30}},
		{Header: tar.Header{Typeflag: tar.TypeReg, Name: "/long/.wh.gone"}},
		{tar.Header{Typeflag: tar.TypeReg, Name: long, Mode: 0o4755, PAXRecords: map[string]string{
			"SCHILY.xattr.security.capability": "\x01\x00\xff", "SCHILY.xattr.user.a": "b",
		}}, filepath.Join(dir, "content")},
	}
	pinned := Must(writeLayer(t.Context(), dir, entries, Pinned))
	if pinned.diffID != "sha256:8d26e5b0e30c6ccd78f859e7f12a43bd87d06e5737b060c8e405f2d0761ca561" {
		t.Errorf("the tar is %s", pinned.diffID)
	}
	if pinned.Digest != "sha256:2254c2ec8eacec3f3a7032adcb85fc2a25baca2f7f0e39bbcefdd7c1d5daa000" {
		t.Errorf("the layer is %s", pinned.Digest)
	}
	former := Must(writeLayer(t.Context(), dir, entries, Former))
	if HasFormerGzip() && former.Digest != "sha256:2c8c25854921fac0054896594026e8477b56817f74634acee5877288e310893d" {
		t.Errorf("the former layer is %s", former.Digest)
	}
}
