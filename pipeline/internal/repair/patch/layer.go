package patch

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// entry is one member of the patch's layer. Its Name and Linkname are absolute.
type entry struct {
	tar.Header
	// content is the file that holds a regular member's bytes.
	content string
}

// layer is a gzip layer on disk.
type layer struct {
	ocispec.Descriptor
	diffID digest.Digest
	file   string
}

// writeLayer gives the same bytes for the same entries, in any order, on any machine. That is why it uses
// the standard library's gzip, which has no code for particular processors. A golden digest guards it.
func writeLayer(dir string, entries []entry) (layer, error) {
	file, err := os.CreateTemp(dir, "layer-")
	if err != nil {
		return layer{}, err
	}
	defer file.Close()
	packed, unpacked := digest.SHA256.Digester(), digest.SHA256.Digester()
	buffered := bufio.NewWriter(io.MultiWriter(file, packed.Hash()))
	compressor := gzip.NewWriter(buffered)
	archive := tar.NewWriter(io.MultiWriter(compressor, unpacked.Hash()))
	for _, e := range ordered(entries) {
		if err := e.writeTo(archive); err != nil {
			return layer{}, err
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close(), buffered.Flush()); err != nil {
		return layer{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayerGzip, Digest: packed.Digest(), Size: size}
	return layer{descriptor, unpacked.Digest(), file.Name()}, errors.Join(err, file.Close())
}

// ordered has each name once, each folder before what it holds, and hard links after their files.
func ordered(entries []entry) []entry {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b entry) int {
		if aIsLink, bIsLink := a.Typeflag == tar.TypeLink, b.Typeflag == tar.TypeLink; aIsLink && !bIsLink {
			return 1
		} else if bIsLink && !aIsLink {
			return -1
		}
		return strings.Compare(a.Name, b.Name)
	})
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.Name == b.Name })
}

func (e entry) writeTo(archive *tar.Writer) error {
	header := &tar.Header{
		Typeflag: e.Typeflag, Name: strings.TrimPrefix(e.Name, "/"), Linkname: strings.TrimPrefix(e.Linkname, "/"),
		Mode: e.Mode & 0o7777, Uid: e.Uid, Gid: e.Gid,
		ModTime: time.Unix(0, 0), Format: tar.FormatPAX, PAXRecords: map[string]string{},
	}
	for key, value := range e.PAXRecords {
		if strings.HasPrefix(key, "SCHILY.xattr.") {
			header.PAXRecords[key] = value
		}
	}
	if e.Typeflag == tar.TypeDir {
		header.Name += "/"
	}
	if e.content == "" {
		return archive.WriteHeader(header)
	}
	file, err := os.Open(e.content)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}
