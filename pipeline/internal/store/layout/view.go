package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/watch"
)

// View is a folder or an archive as a server reads it: for a long time, and without a lock.
type View interface {
	// Names gives the same pointer for as long as nothing has changed. With an error it gives the last that were good.
	Names() (*Names, error)
	// Open reads a blob as it is, unchecked. One that is not there matches fs.ErrNotExist.
	Open(d digest.Digest) (io.ReadSeekCloser, error)
}

// Names is one state of an index.json.
type Names struct {
	// Digests are by the name of their entry, which in a mirror is "repository:tag".
	Digests map[string]digest.Digest
}

func namesOf(entries []ocispec.Descriptor) *Names {
	names := &Names{Digests: map[string]digest.Digest{}}
	for _, entry := range entries {
		if entry.Digest.Validate() == nil {
			names.Digests[entry.Annotations[ocispec.AnnotationRefName]] = entry.Digest
		}
	}
	return names
}

type folderView struct {
	dir   string
	names *watch.Value[*Names]
}

// ViewFolder follows a folder while others publish to it.
func ViewFolder(dir string) View {
	name := filepath.Join(dir, ocispec.ImageIndexFile)
	read := func() (*Names, error) {
		raw, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		var index ocispec.Index
		if err := json.Unmarshal(raw, &index); err != nil {
			return nil, fmt.Errorf("%s cannot be read (%w): %s", name, err, restoreAdvice)
		}
		return namesOf(index.Manifests), nil
	}
	return folderView{dir, watch.New(read, name)}
}

func (f folderView) Names() (*Names, error) { return f.names.Get() }

// Open follows no link out of the folder of blobs, so whoever can write there cannot have other files served.
func (f folderView) Open(d digest.Digest) (io.ReadSeekCloser, error) {
	blobs, err := os.OpenRoot(filepath.Join(f.dir, ocispec.ImageBlobsDir, d.Algorithm().String()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = blobs.Close() }()
	info, err := blobs.Stat(d.Encoded())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", blobs.Name(), err)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %s is not a plain file", blobs.Name(), d.Encoded())
	}
	return blobs.Open(d.Encoded())
}

type archiveView struct {
	*archive
	name  string
	names *Names
	tail  []byte
}

// ViewArchive reads an archive where it lies.
func (d *Disk) ViewArchive(name string) (View, error) {
	v := archiveView{archive: d.archive(name), name: name}
	index, err := v.index()
	if err != nil {
		return nil, err
	}
	v.names = namesOf(index.entries)
	v.tail, err = v.readTail()
	return v, err
}

// readTail gives the end of the archive, which in an export has the checksum of the rest.
func (a archiveView) readTail() ([]byte, error) {
	tail := make([]byte, min(2048, a.file.Size()))
	_, err := a.file.ReadAt(tail, a.file.Size()-int64(len(tail)))
	return tail, err
}

func (a archiveView) Names() (*Names, error) {
	if tail, err := a.readTail(); err != nil || !bytes.Equal(tail, a.tail) {
		return a.names, fmt.Errorf("%s has been changed or removed since it was checked: start serve again", a.name)
	}
	return a.names, nil
}

func (a archiveView) Open(d digest.Digest) (io.ReadSeekCloser, error) {
	member := a.members[BlobPath(d)]
	if member == nil {
		return nil, fs.ErrNotExist
	}
	return openMember{io.NewSectionReader(member, 0, member.Size())}, nil
}

// openMember has nothing to close, since its archive stays open.
type openMember struct{ *io.SectionReader }

func (openMember) Close() error { return nil }
