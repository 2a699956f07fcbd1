package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline/config"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// SavedImage is one entry of the manifest.json that `docker save` writes.
type SavedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// SavedConfigs gives the configs of the images that `docker save` put in an archive, or nil for any other place.
func (d *Disk) SavedConfigs(place config.Reference) (configs []digest.Digest) {
	if place.Host != "" {
		return nil
	}
	var images []SavedImage
	raw, err := d.File(place, "manifest.json")
	if err != nil || json.Unmarshal(raw, &images) != nil {
		return nil
	}
	for _, saved := range images {
		encoded := strings.TrimSuffix(path.Base(saved.Config), ".json")
		configs = append(configs, digest.NewDigestFromEncoded(digest.SHA256, encoded))
	}
	return configs
}

// readDockerSave gives an old-style archive the manifests that it lacks. They
// are OCI ones, because Docker's format has no type for an uncompressed layer.
func (a *archive) readDockerSave() (entries []ocispec.Descriptor, err error) {
	var images []SavedImage
	if _, err := a.readJSON("manifest.json", &images); err != nil {
		return nil, err
	}
	for _, saved := range images {
		manifest := ocispec.Manifest{
			Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		}
		var blobs []ocispec.Descriptor
		for _, name := range append([]string{saved.Config}, saved.Layers...) {
			member := a.members[path.Clean(name)]
			if member == nil {
				return nil, fmt.Errorf("it holds no %s", name)
			}
			blob, err := a.addBlob(member)
			if err != nil {
				return nil, err
			}
			blobs = append(blobs, blob)
		}
		manifest.Config, manifest.Layers = blobs[0], blobs[1:]
		manifest.Config.MediaType = ocispec.MediaTypeImageConfig
		raw, err := json.Marshal(manifest)
		if err != nil {
			return nil, err
		}
		entry := store.NewManifest(raw, "").Descriptor()
		a.members[BlobPath(entry.Digest)] = io.NewSectionReader(bytes.NewReader(raw), 0, entry.Size)
		if len(saved.RepoTags) == 0 {
			entries = append(entries, entry)
		}
		for _, name := range saved.RepoTags {
			entry.Annotations = map[string]string{ContainerdName: name}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// addBlob files a member under its digest, and describes it as a layer.
func (a *archive) addBlob(member *io.SectionReader) (ocispec.Descriptor, error) {
	d, err := digest.FromReader(io.NewSectionReader(member, 0, member.Size()))
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	a.members[BlobPath(d)] = member
	var magic [compression.MagicBytes]byte
	_, _ = member.ReadAt(magic[:], 0) // a shorter file is not compressed
	mediaType := image.LayerTypes[compression.Detect(magic[:])]
	return ocispec.Descriptor{MediaType: mediaType, Digest: d, Size: member.Size()}, nil
}
