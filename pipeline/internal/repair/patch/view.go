package patch

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"path"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline/internal/blob"
	"github.com/fixarch/fixarch/pipeline/internal/fault"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
	"github.com/fixarch/fixarch/pipeline/internal/sched"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// view is a way to an image's files, their headers and their bytes. It keeps no file system, since a patch waits for
// hosts, and other images would then wait for that memory.
type view struct {
	patcher Patcher
	image   *image.Node
	layers  []*scan.Layer
}

func (p Patcher) view(ctx context.Context, n *image.Node) (*view, error) {
	v := &view{patcher: p, image: n}
	layers, err := sched.Map(n.Layers, func(layer ocispec.Descriptor) (*scan.Layer, error) {
		if !image.IsFileSystem(layer) {
			return nil, fault.Refuse("the layer %s is encrypted, held outside the registry, or no tar", layer.Digest)
		}
		return p.Fetcher.Scan(ctx, v.blob(layer), nil)
	})
	v.layers = layers
	return v, err
}

// look merges the layers for one visit, which must neither keep the file system nor wait.
func (v *view) look(ctx context.Context, visit func(*scan.FileSystem) error) error {
	var visitErr error
	err := v.patcher.Fetcher.WithFiles(ctx, v.layers, func(files *scan.FileSystem) { visitErr = visit(files) })
	return cmp.Or(err, visitErr)
}

func (v *view) blob(layer ocispec.Descriptor) blob.Source {
	return blob.Source{Descriptor: layer, From: v.image.From, Progress: v.patcher.Progress.Downloaded}
}

// realPath follows the links in a path's folders, as far as those exist, and not one in its last element.
func realPath(files *scan.FileSystem, name string) string {
	return path.Join(files.RealPath(path.Dir(name)), path.Base(name))
}

// member is a regular file of an image.
type member struct {
	saved
	header tar.Header
	// names are its real path, and then its other hard links.
	names []string
	// folders are those above the names.
	folders []entry
}

// open reads a regular file out of its layer. That takes one pass, or more if a link leads to its bytes.
func (v *view) open(ctx context.Context, file scan.Entry) (m member, err error) {
	// stored is the name under which the layer is thought to have the bytes.
	for stored, read := file.Path, ""; stored != read; {
		read = stored
		listed, err := v.take(ctx, file.Layer, stored, &m)
		if err != nil {
			return m, err
		}
		err = v.look(ctx, func(files *scan.FileSystem) error {
			stored, m.names = listed.locate(files, file)
			m.folders = nil
			for _, name := range m.names {
				m.folders = append(m.folders, foldersAbove(files, name)...)
			}
			return nil
		})
		if err != nil {
			return m, err
		}
	}
	if m.header.Name == "" {
		return m, fault.Refuse("%s is a hard link to a file of another layer: name that file", file.Path)
	}
	// The header of a hard link may have changed these.
	m.header.Mode, m.header.Uid, m.header.Gid = int64(file.Mode), int(file.UID), int(file.GID)
	return m, nil
}

// listing has names as a layer spells them, which may lead through links to folders.
type listing struct {
	// namesakes are the regular files with the last element of the name that was looked for.
	namesakes []string
	hardLinks []hardLink
}

type hardLink struct{ name, target string }

// take saves the last regular file of a name in m, whose header is empty if there is none.
func (v *view) take(ctx context.Context, layer int, wanted string, m *member) (listed listing, err error) {
	m.header = tar.Header{}
	err = v.walk(ctx, layer, func(h *tar.Header, content io.Reader) error {
		name := absolute(h.Name)
		switch {
		case h.Typeflag == tar.TypeLink:
			listed.hardLinks = append(listed.hardLinks, hardLink{name, absolute(h.Linkname)})
		case path.Base(name) == path.Base(wanted) && h.FileInfo().Mode().IsRegular():
			listed.namesakes = append(listed.namesakes, name)
			if name == wanted {
				m.header = *h
				return m.replace(ctx, v.patcher.Dir, content)
			}
		}
		return nil
	})
	return listed, err
}

// locate gives the name under which the layer has a file's bytes, as far as the listing shows it, and the
// file's real path followed by its other hard links.
func (l listing) locate(files *scan.FileSystem, file scan.Entry) (stored string, names []string) {
	links := map[string]string{}
	for _, link := range l.hardLinks {
		links[realPath(files, link.name)] = realPath(files, link.target)
	}
	first := cmp.Or(links[file.Path], file.Path)
	stored = first
	for _, name := range l.namesakes {
		if realPath(files, name) == first {
			stored = name
		}
	}
	links[first] = first
	for name, target := range links {
		// A higher layer may have replaced or removed one of the names.
		now, exists := files.Stat(name)
		if target == first && name != file.Path && exists && now.Path == name && now.Layer == file.Layer {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return stored, slices.Insert(names, 0, file.Path)
}

func (v *view) walk(ctx context.Context, layer int, visit func(*tar.Header, io.Reader) error) error {
	read := func(_ context.Context, _ store.Reader, _ ocispec.Descriptor, open store.Opener) error {
		body, err := open()
		if err != nil {
			return err
		}
		defer body.Close()
		walkErr := compression.WalkTar(ctx, body, compression.Options{What: "a layer"}, visit)
		// Only a blob's end shows that it has its digest, and one that was damaged on its way is fetched again.
		_, err = io.Copy(io.Discard, compression.Cancellable(ctx, body))
		return cmp.Or(err, walkErr)
	}
	return v.patcher.Fetcher.Pass(ctx, v.blob(v.image.Layers[layer]), read)
}
