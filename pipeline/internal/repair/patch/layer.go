package patch

import (
	"archive/tar"
	"bufio"
	stdgzip "compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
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

// Compressor is a way to write a layer as gzip.
type Compressor func(io.Writer) io.WriteCloser

// Pinned is the Compressor of every new patch. go.mod fixes its version, and it rounds alike on every processor, so
// its bytes do not depend on the Go that built fixarch or on the machine. A golden digest guards that.
func Pinned(w io.Writer) io.WriteCloser {
	compressor := gzip.NewWriter(w)
	compressor.ModTime = time.Unix(0, 0)
	return compressor
}

// Former is the Compressor of the first releases that could patch. It gives their bytes only up to Go 1.26, so its
// result is of use only where it has a digest that was published.
func Former(w io.Writer) io.WriteCloser { return stdgzip.NewWriter(w) }

// writeLayer gives the same tar for the same entries, in any order, on any machine.
func writeLayer(ctx context.Context, dir string, entries []entry, compress Compressor) (layer, error) {
	file, err := os.CreateTemp(dir, "layer-")
	if err != nil {
		return layer{}, err
	}
	defer file.Close()
	packed, unpacked := digest.SHA256.Digester(), digest.SHA256.Digester()
	buffered := bufio.NewWriter(io.MultiWriter(file, packed.Hash()))
	compressor := compress(buffered)
	archive := tar.NewWriter(io.MultiWriter(compressor, unpacked.Hash()))
	for _, e := range ordered(entries) {
		if err := e.writeTo(ctx, archive); err != nil {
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

// ordered sorts entries: each name once, each folder before what it holds, and hard links after their files.
func ordered(entries []entry) []entry {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b entry) int {
		switch {
		case (a.Typeflag == tar.TypeLink) == (b.Typeflag == tar.TypeLink):
			return strings.Compare(a.Name, b.Name)
		case a.Typeflag == tar.TypeLink:
			return 1
		}
		return -1
	})
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.Name == b.Name })
}

func (e entry) writeTo(ctx context.Context, archive *tar.Writer) error {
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
	_, err = io.Copy(archive, compression.Cancellable(ctx, file))
	return err
}
