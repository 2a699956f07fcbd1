package layout

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// archive is an OCI or `docker save` tar, read in place by offsets. Its members'
// names are only keys in a map, never paths on disk.
type archive struct {
	inPlace bool
	load    func() error
	cleanUp []func()
	file    *io.SectionReader
	members map[string]*io.SectionReader
	catalog *catalog
}

func newArchive(ctx context.Context, name string, options Options) *archive {
	a := &archive{inPlace: options.InPlace, members: map[string]*io.SectionReader{}}
	a.load = sync.OnceValue(func() error {
		err := a.read(ctx, name, options.Stdin)
		return cmp.Or(context.Cause(ctx), err) // a run that was stopped says nothing of the archive
	})
	return a
}

func (a *archive) read(ctx context.Context, name string, stdin io.Reader) (err error) {
	a.file, err = a.openTar(ctx, name, stdin)
	if errors.As(err, new(*TemporaryFileError)) {
		return err
	}
	if err != nil {
		return fmt.Errorf("reading the archive %s: %w", name, err)
	}
	if err := a.readIndex(); err != nil {
		return fmt.Errorf("the archive %s is %w or not an image archive: %w", name, store.ErrCorrupt, err)
	}
	return nil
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
	if err != nil {
		return nil, err
	}
	return raw, json.Unmarshal(raw, into)
}

func (a *archive) readIndex() error {
	if a.file.Size() == 0 {
		return errors.New("it is empty, so see whether the command that was to write it has failed")
	}
	if err := a.listMembers(a.file); err != nil {
		return err
	}
	var index ocispec.Index
	raw, err := a.readJSON(ocispec.ImageIndexFile, &index)
	if len(index.Manifests) == 0 && a.members["manifest.json"] != nil {
		index.Manifests, err = a.readDockerSave()
	}
	a.catalog = newCatalog(index.Manifests, raw)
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
