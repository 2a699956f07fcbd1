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

// view is an image's merged file system, with a way to the files' headers and bytes.
type view struct {
	*scan.FileSystem
	patcher Patcher
	image   *image.Node
}

func (p Patcher) view(ctx context.Context, n *image.Node) (*view, error) {
	v := &view{patcher: p, image: n}
	layers, err := sched.Map(n.Layers, func(layer ocispec.Descriptor) (*scan.Layer, error) {
		if !image.IsFileSystem(layer) {
			return nil, fault.Refuse("the layer %s is encrypted, held outside the registry, or no tar", layer.Digest)
		}
		return p.Fetcher.Scan(ctx, v.blob(layer), nil)
	})
	if err != nil {
		return nil, err
	}
	if err := p.views.Grow(ctx, scan.MergedBytes(layers)); err != nil {
		return nil, err
	}
	v.FileSystem = scan.Merge(layers)
	return v, v.Err()
}

func (v *view) blob(layer ocispec.Descriptor) blob.Source {
	return blob.Source{Descriptor: layer, From: v.image.From, Progress: v.patcher.Progress.Downloaded}
}

// realPath follows the links in a path's folders, as far as those exist, and not one in its last element.
func (v *view) realPath(name string) string {
	return path.Join(v.RealPath(path.Dir(name)), path.Base(name))
}

// member is a regular file of an image.
type member struct {
	saved
	header tar.Header
	// names are its real path, and then its other hard links.
	names []string
}

// open reads a regular file out of its layer.
func (v *view) open(ctx context.Context, file scan.Entry) (m member, err error) {
	links := map[string]string{}
	take := func(wanted string) error {
		return v.walk(ctx, file.Layer, func(h *tar.Header, content io.Reader) error {
			name := absolute(h.Name)
			switch {
			case h.Typeflag == tar.TypeLink:
				links[v.realPath(name)] = v.realPath(absolute(h.Linkname))
			case path.Base(name) == path.Base(wanted) && v.realPath(name) == wanted && h.FileInfo().Mode().IsRegular():
				m.header = *h
				return m.replace(ctx, v.patcher.Dir, content)
			}
			return nil
		})
	}
	first := file.Path
	if err := take(first); err != nil {
		return m, err
	}
	if links[first] != "" {
		first = links[first]
		if err := take(first); err != nil {
			return m, err
		}
	}
	if m.name == "" {
		return m, fault.Refuse("%s is a hard link to a file of another layer: name that file", file.Path)
	}
	links[first] = first
	for name, target := range links {
		// A higher layer may have replaced or removed one of the names.
		now, exists := v.Stat(name)
		if target == first && name != file.Path && exists && now.Path == name && now.Layer == file.Layer {
			m.names = append(m.names, name)
		}
	}
	slices.Sort(m.names)
	m.names = slices.Insert(m.names, 0, file.Path)
	return m, nil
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
