package layout

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/internal/safefile"
	"github.com/fixarch/fixarch/pipeline/internal/airgap/parts"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// archive is an OCI or `docker save` tar, read in place by offsets. Its members'
// names are only keys in a map, never paths on disk.
type archive struct {
	load    func() error
	cleanUp []func()
	file    *io.SectionReader
	members map[string]*io.SectionReader
	entries []ocispec.Descriptor
	raw     []byte
	catalog *catalog
}

func newArchive(name string, stdin io.Reader) *archive {
	a := &archive{members: map[string]*io.SectionReader{}}
	a.load = sync.OnceValue(func() error {
		file, err := a.openTar(name, stdin)
		if errors.As(err, new(*TemporaryFileError)) {
			return err
		}
		if err != nil {
			return fmt.Errorf("reading the archive %s: %w", name, err)
		}
		a.file = file
		err = a.listMembers(file)
		if err == nil {
			err = a.readIndex()
		}
		if err != nil {
			return fmt.Errorf("the archive %s is %w or not an image archive: %w", name, store.ErrCorrupt, err)
		}
		a.catalog = newCatalog(a.entries, a.raw)
		return nil
	})
	return a
}

// Tar gives an archive's own bytes, uncompressed.
func (d *Disk) Tar(name string) (*io.SectionReader, error) {
	a := d.archive(name)
	if err := a.load(); err != nil {
		return nil, err
	}
	return io.NewSectionReader(a.file, 0, a.file.Size()), nil
}

func (a *archive) close() {
	for _, cleanUp := range a.cleanUp {
		cleanUp()
	}
}

// openTar gives the uncompressed bytes of a file, of standard input, or of an archive that was split into parts.
func (a *archive) openTar(name string, stdin io.Reader) (*io.SectionReader, error) {
	if whole, split := parts.Whole(name); split {
		joined, err := parts.Open(whole)
		if err != nil {
			return nil, err
		}
		a.cleanUp = append(a.cleanUp, joined.Close)
		return io.NewSectionReader(joined, 0, joined.Size()), nil
	}
	file, err := a.seekable(name, stdin)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// seekable opens a plain tar where it is, and copies a pipe or a compressed tar to a temporary file.
func (a *archive) seekable(name string, stream io.Reader) (*os.File, error) {
	var file *os.File
	if name != "-" {
		var err error
		file, err = os.Open(name)
		if err != nil {
			return nil, err
		}
		a.cleanUp, stream = append(a.cleanUp, func() { _ = file.Close() }), file
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return nil, fmt.Errorf("it is a folder; for an OCI layout write oci:%s", name)
		}
	}
	if stream == nil {
		return nil, errors.New("there is no standard input")
	}
	buffered := bufio.NewReader(stream)
	stream = buffered
	head, _ := buffered.Peek(compression.MagicBytes)
	switch format := compression.Detect(head); {
	case format == compression.Gzip:
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		stream = unpacked
	case format == compression.Zstd:
		unpacked, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		defer unpacked.Close()
		stream = unpacked
	case file != nil:
		if _, err := file.Seek(0, io.SeekStart); err == nil {
			return file, nil
		}
	}
	return a.copyToDisk(stream)
}

func (a *archive) copyToDisk(stream io.Reader) (*os.File, error) {
	copied, err := safefile.NewScratch("")
	if err != nil {
		return nil, &TemporaryFileError{err}
	}
	a.cleanUp = append(a.cleanUp, copied.Discard)
	size, err := io.Copy(temporaryWriter{copied}, io.LimitReader(stream, limits.UnpackedBytes+1))
	if err != nil {
		return nil, err
	}
	if err := limits.Check("an archive's unpacked size in bytes", size, limits.UnpackedBytes); err != nil {
		return nil, err
	}
	_, err = copied.Seek(0, io.SeekStart)
	return copied.File, err
}

// temporaryWriter tells a failure to write the copy from a failure to read the archive.
type temporaryWriter struct{ file io.Writer }

func (t temporaryWriter) Write(p []byte) (int, error) {
	n, err := t.file.Write(p)
	if err != nil {
		err = &TemporaryFileError{err}
	}
	return n, err
}

// TemporaryFileError is a failure of this machine's disk, which says nothing about the archive.
type TemporaryFileError struct{ Err error }

func (e *TemporaryFileError) Error() string {
	return fmt.Sprintf("the archive could not be copied to a temporary file: %v; free some space, point TMPDIR at a "+
		"larger disk, or name an uncompressed file, which is read where it is", e.Err)
}

func (e *TemporaryFileError) Unwrap() error { return e.Err }

func (a *archive) listMembers(file *io.SectionReader) error {
	links := map[string]string{}
	for members := tar.NewReader(file); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			offset, err := file.Seek(0, io.SeekCurrent)
			if err != nil {
				return err
			}
			a.members[name] = io.NewSectionReader(file, offset, header.Size)
		case tar.TypeSymlink:
			//nolint:gosec // a key in a map, not a path on disk
			links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean(header.Linkname)
		}
		count := len(a.members) + len(links)
		if err := limits.Check("the number of files in an archive", count, limits.LayerEntries); err != nil {
			return err
		}
	}
	// docker save links a layer that it has written already.
	for name, target := range links {
		if member := a.members[target]; member != nil {
			a.members[name] = member
		}
	}
	return nil
}

func (a *archive) readJSON(name string, into any) ([]byte, error) {
	member := a.members[name]
	if member == nil {
		return nil, fmt.Errorf("it holds no %s", name)
	}
	raw, err := io.ReadAll(io.NewSectionReader(member, 0, largestIndex))
	if err == nil {
		err = json.Unmarshal(raw, into)
	}
	return raw, err
}

func (a *archive) readIndex() (err error) {
	var index ocispec.Index
	a.raw, err = a.readJSON(ocispec.ImageIndexFile, &index)
	a.entries = index.Manifests
	if len(a.entries) == 0 && a.members["manifest.json"] != nil {
		return a.readDockerSave()
	}
	return err
}

func (a *archive) index() (*catalog, error) {
	err := a.load()
	return a.catalog, err
}

func (a *archive) open(name string) (io.ReadCloser, error) {
	if err := a.load(); err != nil {
		return nil, err
	}
	member := a.members[name]
	if member == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(io.NewSectionReader(member, 0, member.Size())), nil
}

func (a *archive) has(blob ocispec.Descriptor) bool {
	return a.load() == nil && a.members[BlobPath(blob.Digest)] != nil
}
