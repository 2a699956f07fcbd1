package patch

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
)

// maxFileBytes bounds a download, and a file that is taken from an image or an archive.
const maxFileBytes = 4 << 30

// saved is a file in the patch's folder. Its name is never one that an image or an archive chose.
type saved struct {
	name   string
	digest digest.Digest
}

func save(dir string, content io.Reader) (saved, error) {
	file, err := os.CreateTemp(dir, "file-")
	if err != nil {
		return saved{}, err
	}
	digester := digest.SHA256.Digester()
	size, err := io.Copy(io.MultiWriter(file, digester.Hash()), io.LimitReader(content, maxFileBytes+1))
	err = errors.Join(err, file.Close(), limits.Check("the size in bytes of a patch's file", size, maxFileBytes))
	return saved{file.Name(), digester.Digest()}, err
}

func absolute(member string) string { return path.Clean("/" + member) }

// walkTar visits each member of a plain, gzip, zstd or bzip2 tar.
func walkTar(r io.Reader, visit func(h *tar.Header, content io.Reader) error) (err error) {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(10)
	r = buffered
	switch format := compression.Detect(head); {
	case format == compression.Gzip:
		r, err = gzip.NewReader(r)
	case format == compression.Zstd:
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(
			r,
			zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(128<<20),
		); err == nil {
			defer decoder.Close()
		}
		r = decoder
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")):
		r = bzip2.NewReader(r)
	}
	if err != nil {
		return err
	}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

// extract takes one regular file out of a tar or zip archive.
func extract(dir, archive, member string) (found saved, err error) {
	const maxShown = 5
	var others []string
	take := func(name string, content io.Reader) (err error) {
		switch {
		case absolute(name) == absolute(member):
			found, err = save(dir, content)
		case path.Base(name) == path.Base(member): // the likeliest to be meant
			others = append([]string{name}, others...)
		case len(others) < maxShown:
			others = append(others, name)
		}
		return err
	}
	if err := walkArchive(archive, take); err != nil {
		return found, fault.Refuse("it cannot be read as a zip, or a plain, gzip, zstd or bzip2 tar (%w): "+
			"if it is the file itself, remove `path`", err)
	}
	if found.name == "" {
		return found, fault.Refuse("the archive has no regular file %s: set `path` to one of its files, such as %s",
			member, strings.Join(others[:min(len(others), maxShown)], ", "))
	}
	return found, nil
}

func walkArchive(archive string, visit func(name string, content io.Reader) error) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	if head, _ := buffered.Peek(4); string(head) == "PK\x03\x04" {
		return walkZip(archive, visit)
	}
	return walkTar(buffered, func(h *tar.Header, content io.Reader) error {
		if h.Typeflag != tar.TypeReg {
			return nil
		}
		return visit(h.Name, content)
	})
}

func walkZip(archive string, visit func(name string, content io.Reader) error) error {
	zipped, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer zipped.Close() //nolint:errcheck // it was only read
	for _, member := range zipped.File {
		if !member.Mode().IsRegular() {
			continue
		}
		content, err := member.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(visit(member.Name, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}
