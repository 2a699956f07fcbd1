package assemble

import (
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// Compressions gives layers, by position, the media type of their true compression. The
// blobs stay. A Docker manifest becomes an OCI one if Docker has no such type.
func Compressions(n *image.Node, formats map[int]compression.Format) (*image.Node, error) {
	if len(formats) == 0 {
		return n, nil
	}
	types := map[int]string{}
	for i, format := range formats {
		types[i] = image.LayerTypes[format]
	}
	edited, err := editManifest(n, n.MediaType, func(manifest *object) error { return setLayerTypes(manifest, types) })
	if err != nil {
		return nil, err
	}
	return Format(edited, image.IsDocker(n.MediaType))
}

// setLayerTypes gives some of the layers, by position, another media type.
func setLayerTypes(manifest *object, types map[int]string) error {
	layers, err := manifest.list("layers")
	if err != nil {
		return err
	}
	for i, raw := range layers {
		mediaType, changes := types[i]
		if !changes {
			continue
		}
		layer, err := parseObject(raw)
		if err != nil {
			return err
		}
		layer.setText("mediaType", mediaType)
		layers[i] = layer.bytes()
	}
	manifest.set("layers", array(layers))
	return nil
}

// dockerTypes pairs each OCI type with Docker's, where Docker has one.
var dockerTypes = map[string]string{
	ocispec.MediaTypeImageManifest:                                 store.DockerManifest,
	ocispec.MediaTypeImageConfig:                                   store.DockerConfig,
	ocispec.MediaTypeImageLayerGzip:                                store.DockerLayer,
	"application/vnd.oci.image.layer.nondistributable.v1.tar+gzip": store.DockerForeignLayer,
}

func ociType(mediaType string) string {
	for oci, docker := range dockerTypes {
		if docker == mediaType {
			return oci
		}
	}
	switch mediaType {
	case "application/vnd.docker.image.rootfs.diff.tar":
		return ocispec.MediaTypeImageLayer
	case "application/vnd.docker.image.rootfs.diff.tar.zstd":
		return ocispec.MediaTypeImageLayerZstd
	}
	return mediaType
}

// Format puts all of an image's media types in one format, with the same blobs.
// Docker's has no zstd or plain layers, so an image with those becomes OCI.
func Format(n *image.Node, docker bool) (*image.Node, error) {
	hasNoDockerType := func(l ocispec.Descriptor) bool { return dockerTypes[ociType(l.MediaType)] == "" }
	docker = docker && !slices.ContainsFunc(n.Layers, hasNoDockerType)
	if docker == image.IsDocker(n.MediaType) && !n.MixesFormats() {
		return n, nil
	}
	convert := func(mediaType string) string {
		if docker {
			return dockerTypes[ociType(mediaType)]
		}
		return ociType(mediaType)
	}
	return editManifest(n, convert(n.MediaType), func(manifest *object) error {
		manifest.setText("mediaType", convert(n.MediaType))
		types := map[int]string{}
		for i, layer := range n.Layers {
			types[i] = convert(layer.MediaType)
		}
		if err := setLayerTypes(manifest, types); err != nil {
			return err
		}
		return manifest.setTextIn("config", "mediaType", convert(n.ConfigBlob.MediaType))
	})
}
