package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/finding"
	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/scan"
)

// Layer is what a manifest says of a layer, beside what its bytes are.
type Layer struct {
	Digest    digest.Digest
	MediaType string
	// DiffID and Compression are empty for a layer that was not read.
	DiffID      digest.Digest
	Compression compression.Format
	Faults      []scan.Fault
}

// Layers pairs a manifest's layers with the facts of those that were read, which are in the same order.
func Layers(descriptors []ocispec.Descriptor, read []*scan.Layer, faults []scan.Fault) (layers []Layer) {
	next := 0
	for _, d := range descriptors {
		layer := Layer{Digest: d.Digest, MediaType: d.MediaType}
		if image.IsFileSystem(d) && next < len(read) {
			layer.DiffID = cmp.Or(read[next].DiffID, d.Digest)
			layer.Compression = read[next].Compression
			layer.Faults = filter.Where(faults, func(f scan.Fault) bool { return f.Layer == next })
			next++
		}
		layers = append(layers, layer)
	}
	return layers
}

// isStoredArtifact tells the artifacts that some tools store under an image's media types. No runtime is meant to
// pull those.
func isStoredArtifact(child Child) bool {
	config := child.Config
	return config.OS == "" && config.Architecture == "" && config.RootFS.DiffIDs == nil ||
		slices.ContainsFunc(child.Layers, func(l Layer) bool { return !strings.Contains(l.MediaType, ".tar") })
}

// diffIDMismatches finds the first layer that is not what the config says.
func diffIDMismatches(child Child) []Problem {
	stated := child.Config.RootFS.DiffIDs
	if isStoredArtifact(child) {
		return nil
	}
	if len(stated) != len(child.Layers) {
		message := fmt.Sprintf("the config has %d diff IDs, and the manifest has %d layers",
			len(stated), len(child.Layers))
		return []Problem{{Code: finding.DiffIDMismatch, Message: message}}
	}
	for i, layer := range child.Layers {
		otherHash := stated[i].Validate() == nil && layer.DiffID != "" &&
			stated[i].Algorithm() != layer.DiffID.Algorithm()
		if layer.DiffID != "" && layer.DiffID != stated[i] && !otherHash {
			return []Problem{{Code: finding.DiffIDMismatch, Message: fmt.Sprintf(
				"layer %d (%s) unpacks to %s, and the config says %s", i+1, layer.Digest, layer.DiffID, stated[i])}}
		}
	}
	return nil
}

func statedCompression(mediaType string) compression.Format {
	for _, format := range []compression.Format{compression.Gzip, compression.Zstd} {
		if strings.HasSuffix(mediaType, string(format)) {
			return format
		}
	}
	return compression.None
}

// whoFails says who fails on a layer whose media type names the wrong compression, or gives "".
// Runtimes otherwise go by the bytes.
func whoFails(layer Layer) string {
	switch {
	case layer.MediaType == ocispec.MediaTypeImageLayer:
		return "containerd cannot unpack it"
	case layer.Compression == compression.Zstd:
		return "clients that trust the media type cannot unpack it"
	}
	return ""
}

func (r *reporter) checkCompression(layers []Layer) {
	for i, layer := range layers {
		if layer.Compression == "" || layer.Compression == statedCompression(layer.MediaType) {
			continue
		}
		actual := "compressed with " + string(layer.Compression)
		if layer.Compression == compression.None {
			actual = "not compressed"
		}
		message := fmt.Sprintf("layer %d (%s) has the media type %s, and is %s", i+1, layer.Digest, layer.MediaType,
			actual)
		if consequence := whoFails(layer); consequence == "" {
			r.warn(finding.WrongCompression, "", message, "Nothing: runtimes go by the layer's bytes here.")
		} else if r.report(finding.WrongCompression, "", "%s, so %s", message, consequence) {
			if r.Compressions == nil {
				r.Compressions = map[int]compression.Format{}
			}
			r.Compressions[i] = layer.Compression
		}
	}
}
