// Package pack writes export archives, and checks that one is whole. An archive
// is a plain tar of an OCI layout whose bytes depend on its content alone.
package pack

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/facts"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/blob/spool"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/pipeline/internal/store/layout"
)

// LockFile is the member that holds the lock.
const LockFile = "images.lock"

// Archive collects content. Its methods may be called from many goroutines, until Write.
type Archive struct {
	// Platform names the platforms of an archive that a node loads, and is empty for a whole mirror.
	Platform string
	Lock     []byte
	// Facts is nil for an archive that a node loads. A release that knows no facts passes over them.
	Facts *facts.Mirror

	mu      sync.Mutex
	entries map[string]ocispec.Descriptor
	saved   map[digest.Digest]layout.SavedImage
	blobs   map[digest.Digest]blob
	// needed has the blobs that even an update holds, and base is nil unless this is one.
	needed map[digest.Digest]bool
	base   *Base
}

// blob has its Data in memory, or a place to read it from.
type blob struct {
	ocispec.Descriptor
	from     store.Reader
	progress spool.Progress
}

// New makes an empty archive.
func New(platform string) *Archive {
	return &Archive{
		Platform: platform,
		entries:  map[string]ocispec.Descriptor{},
		saved:    map[digest.Digest]layout.SavedImage{},
		blobs:    map[digest.Digest]blob{},
		needed:   map[digest.Digest]bool{},
	}
}

// Add takes in a tree that has been read, under a name.
func (a *Archive) Add(name string, root *image.Node, progress spool.Progress) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for n := range root.All() {
		for _, d := range n.Blobs() {
			d.Data = nil // what a manifest inlines is not trusted
			a.blobs[d.Digest] = blob{d, n.From, progress}
			if d.Digest == n.ConfigBlob.Digest || !mayLeaveOut(d) {
				a.needed[d.Digest] = true
			}
		}
		manifest := n.Descriptor()
		manifest.Data = n.Raw
		a.blobs[n.Digest] = blob{Descriptor: manifest}
		a.needed[n.Digest] = true
	}
	entry := root.Descriptor()
	entry.Annotations = map[string]string{ocispec.AnnotationRefName: name}
	if a.Platform != "" {
		entry.Annotations[layout.ContainerdName] = name
	}
	// manifest.json has one image for each name, and Docker would load that one on a node of any platform.
	if a.Platform != "" && root.Kind != image.Index {
		entry.Platform = root.WithPlatform(root.Platform()).Entry.Platform
		a.save(name, root)
	}
	a.entries[name] = entry
}

// save describes the image in manifest.json too, for Docker and podman.
func (a *Archive) save(name string, n *image.Node) {
	saved := layout.SavedImage{
		Config:   layout.BlobPath(n.ConfigBlob.Digest),
		RepoTags: filter.SortedSet(append(a.saved[n.Digest].RepoTags, name)),
		Layers:   []string{},
	}
	for _, layer := range n.Layers {
		saved.Layers = append(saved.Layers, layout.BlobPath(layer.Digest))
	}
	a.saved[n.Digest] = saved
}

func sortedValues[K ~string, V any](m map[K]V) []V {
	values := []V{}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// Write streams the archive. Every blob is checked against its digest on the way.
func (a *Archive) Write(ctx context.Context, out io.Writer, through *spool.Spool) error {
	digester := digest.SHA256.Digester()
	members := tar.NewWriter(io.MultiWriter(out, digester.Hash()))
	files := a.indexFiles()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writeMember(members, name, int64(len(files[name])), bytes.NewReader(files[name])); err != nil {
			return err
		}
	}
	if err := writeBlobs(ctx, members, sortedValues(a.blobs), through); err != nil {
		return err
	}
	trailer := Trailer{Version: wholeVersion, Platform: a.Platform, Digest: digester.Digest()}
	if a.base != nil {
		trailer.Version = updateVersion
	}
	_, err := out.Write(trailer.tail())
	return err
}

// indexFiles are the members that come before the blobs.
func (a *Archive) indexFiles() map[string][]byte {
	files := map[string][]byte{
		ocispec.ImageLayoutFile: []byte(layout.Marker),
		ocispec.ImageIndexFile:  encode(image.IndexOf(sortedValues(a.entries))),
	}
	if a.Platform == "" {
		files[LockFile] = a.Lock
	}
	if a.Facts != nil {
		files[facts.File] = encode(a.Facts)
	}
	if len(a.saved) > 0 {
		files["manifest.json"] = encode(sortedValues(a.saved))
	}
	if a.base != nil {
		files[BaseFile] = encode(a.base)
	}
	return files
}

func encode[T ocispec.Index | []layout.SavedImage | *Base | *facts.Mirror | Trailer](value T) []byte {
	data, _ := json.Marshal(value) //nolint:errchkjson // these types always encode
	return data
}

func writeMember(members *tar.Writer, name string, size int64, content io.Reader) error {
	header := &tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}
	if err := members.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.Copy(members, content); err != nil {
		return err
	}
	return members.Flush()
}

// writeBlobs downloads a few blobs ahead. They are opened in the order of
// writing, so that a later one never holds the spool's room against an earlier one.
func writeBlobs(ctx context.Context, members *tar.Writer, blobs []blob, through *spool.Spool) (err error) {
	type opened struct {
		blob
		content io.Reader
		release func()
		err     error
	}
	const ahead = 8
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := make(chan opened, ahead)
	go func() {
		defer close(queue)
		for _, b := range blobs {
			o := opened{b, bytes.NewReader(b.Data), func() {}, context.Cause(ctx)}
			if b.from != nil && o.err == nil {
				lease := through.Lease(b.from, b.Descriptor, b.progress)
				o.content, o.err = lease.Open(ctx)
				o.release = lease.Release
			}
			queue <- o
			if o.err != nil {
				return
			}
		}
	}()
	for o := range queue {
		// After a failure the rest are only released.
		err = cmp.Or(err, o.err)
		if err == nil {
			err = writeMember(members, layout.BlobPath(o.Digest), o.Size, o.content)
		}
		o.release()
		if err != nil {
			cancel()
		}
	}
	return err
}
