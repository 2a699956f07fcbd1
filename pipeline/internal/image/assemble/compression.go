package assemble

import (
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline/internal/image"
)

var layerTypes = map[compression.Format]string{
	compression.None: ocispec.MediaTypeImageLayer,
	compression.Gzip: ocispec.MediaTypeImageLayerGzip,
	compression.Zstd: ocispec.MediaTypeImageLayerZstd,
}

// Compressions gives layers, by position, the media type of their true compression. The
// blobs stay. A Docker manifest becomes an OCI one if Docker has no such type.
func Compressions(n *image.Node, formats map[int]compression.Format) (*image.Node, error) {
	if len(formats) == 0 {
		return n, nil
	}
	edited, err := editManifest(n, n.MediaType, func(manifest *object) error {
		layers, err := manifest.list("layers")
		if err != nil {
			return err
		}
		for i, raw := range layers {
			format, wrong := formats[i]
			if !wrong {
				continue
			}
			layer, err := parseObject(raw)
			if err != nil {
				return err
			}
			layer.setText("mediaType", layerTypes[format])
			layers[i] = layer.bytes()
		}
		manifest.set("layers", array(layers))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Format(edited, image.IsDocker(n.MediaType))
}
