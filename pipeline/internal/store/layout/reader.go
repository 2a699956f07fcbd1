package layout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/digesttag"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// ContainerdName is the annotation in which containerd and Docker keep an image's full name.
const ContainerdName = "io.containerd.image.name"

// files is an OCI layout, in a folder or an archive.
type files interface {
	index() (*catalog, error)
	open(name string) (io.ReadCloser, error)
	has(blob ocispec.Descriptor) bool
}

// BlobPath is where a layout keeps a blob.
func BlobPath(d digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

// reader reads the entries of a layout that are named "repository:tag".
type reader struct {
	files files
	name  config.Reference
}

func (l *reader) Name() config.Reference { return l.name }

func entryName(entry ocispec.Descriptor) string {
	return cmp.Or(entry.Annotations[ContainerdName], entry.Annotations[ocispec.AnnotationRefName])
}

// isBareIndex reports whether index.json is itself one image's index, as some tools write it.
func isBareIndex(entries []ocispec.Descriptor) bool {
	return len(entries) > 1 && !slices.ContainsFunc(entries, func(e ocispec.Descriptor) bool {
		return e.Platform == nil || entryName(e) != ""
	})
}

func (l *reader) Resolve(_ context.Context, ref string) (digest.Digest, error) {
	index, err := l.files.index()
	if err != nil {
		return "", err
	}
	if wanted, err := digest.Parse(ref); err == nil {
		if l.files.has(ocispec.Descriptor{Digest: wanted, Size: -1}) || wanted == index.digest() {
			return wanted, nil
		}
		return "", fmt.Errorf("%s@%s: %w", l.name, ref, store.ErrNotFound)
	}
	if ref == "" {
		return l.only(index)
	}
	if entry, found := index.find(strings.TrimPrefix(l.name.Repository+":"+ref, ":")); found {
		return entry.Digest, entry.Digest.Validate()
	}
	return "", fmt.Errorf("%s:%s: %w", l.name, ref, store.ErrNotFound)
}

func (l *reader) only(index *catalog) (digest.Digest, error) {
	if isBareIndex(index.entries) {
		return index.digest(), nil
	}
	images := filter.Without(index.entries, isAttachment)
	differs := func(e ocispec.Descriptor) bool { return e.Digest != images[0].Digest }
	if len(images) == 0 || slices.ContainsFunc(images, differs) {
		return "", fmt.Errorf("%s holds %d images: add :NAME to the path; `fixarch audit` lists the names",
			l.name, len(images))
	}
	return images[0].Digest, images[0].Digest.Validate()
}

func isAttachment(entry ocispec.Descriptor) bool {
	_, tag := config.SplitName(":" + entryName(entry))
	return digesttag.Is(tag)
}

func (l *reader) Manifest(ctx context.Context, ref string) (store.Manifest, error) {
	d, err := l.Resolve(ctx, ref)
	if err != nil {
		return store.Manifest{}, err
	}
	raw, err := l.rawManifest(d)
	if err != nil {
		return store.Manifest{}, err
	}
	return store.CheckedManifest(raw, "", d.String())
}

// rawManifest also finds index.json by its digest.
func (l *reader) rawManifest(d digest.Digest) ([]byte, error) {
	file, openErr := l.files.open(BlobPath(d))
	if openErr == nil {
		defer file.Close()
		return store.ReadManifest(file)
	}
	index, err := l.files.index()
	if err != nil {
		return nil, err
	}
	if index.digest() != d {
		return nil, l.missing(d, openErr)
	}
	return index.raw, nil
}

func (l *reader) missing(d digest.Digest, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = store.ErrNotFound
	}
	return fmt.Errorf("reading %s from %s: %w", d, l.name, err)
}

func (l *reader) Blob(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	file, err := l.files.open(BlobPath(blob.Digest))
	if err != nil {
		return nil, l.missing(blob.Digest, err)
	}
	return store.Verified(file, blob, l.name, nil), nil
}

func (l *reader) HasBlob(_ context.Context, blob ocispec.Descriptor) (bool, error) {
	return l.files.has(blob), nil
}

func (l *reader) TagsAtOnce(ctx context.Context) ([]string, bool) {
	tags, err := l.Tags(ctx)
	return tags, err == nil
}

func (l *reader) Tags(context.Context) ([]string, error) {
	index, err := l.files.index()
	if err != nil {
		return nil, err
	}
	return slices.Clone(index.tags()[l.name.Repository]), nil
}

func (l *reader) Referrers(context.Context, digest.Digest) ([]ocispec.Descriptor, error) {
	return nil, store.ErrNoReferrersAPI
}

// Images lists what a layout or archive holds, signatures and the like aside.
func (d *Disk) Images(place config.Reference) ([]config.Reference, error) {
	index, err := d.local(place).index()
	if err != nil {
		return nil, err
	}
	if isBareIndex(index.entries) {
		return []config.Reference{place}, nil
	}
	var images []config.Reference
	listed := map[config.Reference]bool{}
	for _, entry := range index.entries {
		ref := place
		name := entryName(entry)
		ref.Repository, ref.Tag = config.SplitName(name)
		switch {
		case name == "" || strings.Contains(name, "@"):
			ref.Repository, ref.Tag, ref.Digest = "", "", entry.Digest
		case ref.Tag == "":
			ref.Repository, ref.Tag = "", name
		}
		if !isAttachment(entry) && !listed[ref] {
			images = append(images, ref)
			listed[ref] = true
		}
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("%s holds no image", place)
	}
	return images, nil
}

// File reads a small file that lies beside index.json.
func (d *Disk) File(place config.Reference, name string) ([]byte, error) {
	file, err := d.local(place).open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, largestIndex))
}

// largestIndex bounds index.json and its like, which list a whole mirror.
const largestIndex = 256 << 20
