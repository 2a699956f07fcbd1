// Package image is the value that passes between stages: a manifest or index,
// byte for byte, with the parts of it that fixarch reads.
package image

import (
	"iter"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/filter"
	"github.com/fixarch/fixarch/pipeline/internal/store"
	"github.com/fixarch/fixarch/platforms"
)

// Kind says what a node is.
type Kind int

// The kinds of node.
const (
	// Unread is an index entry whose manifest has not been fetched.
	Unread Kind = iota
	Index
	Image
	// Artifact is anything that does not run: a chart, an attestation, a signature.
	Artifact
)

// Node is an index, an image or an artifact. Once read it is never changed;
// edits make new nodes.
type Node struct {
	store.Manifest
	Kind Kind
	// Entry is the node's entry in its index, and zero for a root.
	Entry ocispec.Descriptor
	// From is where its blobs are.
	From store.Reader

	Children []*Node

	ConfigBlob ocispec.Descriptor
	Layers     []ocispec.Descriptor
	RawConfig  []byte
	Config     Config

	ArtifactType string
	Annotations  map[string]string

	size *treeSize
	// prefetched, if set, gives the manifest of an Unread node.
	prefetched func() (store.Manifest, error)
	// hasForeignLayers makes Blobs list those too.
	hasForeignLayers bool
}

// Config is the part of an image config that says what runs, and where.
type Config struct {
	platforms.Platform
	Process Process `json:"config"`
	RootFS  struct {
		DiffIDs []digest.Digest `json:"diff_ids"`
	} `json:"rootfs"`
}

// Process is a config's "config".
type Process struct {
	Entrypoint, Cmd, Shell, Env []string
	WorkingDir, User            string
	Labels                      map[string]string
	Volumes                     map[string]struct{}
	Healthcheck                 struct{ Test []string }
}

// Getenv gives a variable's last value.
func (p Process) Getenv(name string) (value string, set bool) {
	for _, variable := range slices.Backward(p.Env) {
		value, set = strings.CutPrefix(variable, name+"=")
		if set {
			return value, true
		}
	}
	return "", false
}

// All yields the node and everything under it, children before their index.
func (n *Node) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { n.each(yield) }
}

func (n *Node) each(yield func(*Node) bool) bool {
	for _, child := range n.Children {
		if !child.each(yield) {
			return false
		}
	}
	return yield(n)
}

// Leaves lists everything but the indexes, in order.
func (n *Node) Leaves() []*Node {
	return slices.DeleteFunc(slices.Collect(n.All()), func(n *Node) bool { return n.Kind == Index })
}

// EntryPlatform is the platform in the node's index entry, or nil.
func (n *Node) EntryPlatform() *platforms.Platform {
	p := n.Entry.Platform
	if p == nil {
		return nil
	}
	return &platforms.Platform{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, OSVersion: p.OSVersion}
}

// Platform is what a client takes the node for: its entry's word, else its config's.
func (n *Node) Platform() platforms.Platform {
	if stated := n.EntryPlatform(); stated != nil {
		return *stated
	}
	return n.Config.Platform
}

// WithPlatform is a copy of the node with another platform in its entry.
func (n *Node) WithPlatform(p platforms.Platform) *Node {
	copied := *n
	copied.Entry.Platform = &ocispec.Platform{
		OS: p.OS, Architecture: p.Architecture, Variant: p.Variant, OSVersion: p.OSVersion,
	}
	return &copied
}

// IsAttestation reports whether the entry is one that runtimes skip.
func (n *Node) IsAttestation() bool { return store.IsAttestationEntry(n.Entry) }

// Attests is the digest of the sibling that an attestation entry describes, or "".
func (n *Node) Attests() digest.Digest {
	return digest.Digest(n.Entry.Annotations["vnd.docker.reference.digest"])
}

// Blobs lists the config and the layers that a registry holds.
func (n *Node) Blobs() []ocispec.Descriptor {
	blobs := filter.Without(n.Layers, n.isOutside)
	if n.ConfigBlob.Digest != "" {
		blobs = append(blobs, n.ConfigBlob)
	}
	return blobs
}

// LayersOutside lists the layers that Blobs leaves out.
func (n *Node) LayersOutside() []ocispec.Descriptor { return filter.Where(n.Layers, n.isOutside) }

func (n *Node) isOutside(layer ocispec.Descriptor) bool {
	return !n.hasForeignLayers && isForeign(layer)
}

// WithForeignLayers gives, if asked to, a copy of a tree whose foreign layers are held like any other.
func (n *Node) WithForeignLayers(held bool) *Node {
	if !held {
		return n
	}
	copied := *n
	copied.hasForeignLayers = true
	copied.Children = filter.Map(n.Children, func(child *Node) *Node { return child.WithForeignLayers(true) })
	return &copied
}

// LayerTypes has OCI's media type for each compression.
var LayerTypes = map[compression.Format]string{
	compression.None: ocispec.MediaTypeImageLayer,
	compression.Gzip: ocispec.MediaTypeImageLayerGzip,
	compression.Zstd: ocispec.MediaTypeImageLayerZstd,
}

// isForeign reports whether a layer is held outside the registry.
func isForeign(layer ocispec.Descriptor) bool {
	return layer.MediaType == store.DockerForeignLayer || strings.Contains(layer.MediaType, ".layer.nondistributable.")
}

// IsFileSystem reports whether a layer is a tar that can be read.
func IsFileSystem(layer ocispec.Descriptor) bool {
	return !isForeign(layer) && !strings.HasSuffix(layer.MediaType, "+encrypted") &&
		(strings.HasPrefix(layer.MediaType, ocispec.MediaTypeImageLayer) ||
			strings.HasPrefix(layer.MediaType, "application/vnd.docker.image.rootfs.diff.tar"))
}

// IsDocker reports whether a media type is of Docker's format.
func IsDocker(mediaType string) bool { return strings.HasPrefix(mediaType, "application/vnd.docker.") }

// MixesFormats reports whether an image's manifest has both Docker and OCI types.
func (n *Node) MixesFormats() bool {
	blobs := append([]ocispec.Descriptor{n.ConfigBlob}, n.Layers...)
	return slices.ContainsFunc(blobs, func(blob ocispec.Descriptor) bool {
		if IsDocker(n.MediaType) {
			return strings.HasPrefix(blob.MediaType, "application/vnd.oci.")
		}
		return IsDocker(blob.MediaType)
	})
}

// IndexOf is an OCI index with some entries.
func IndexOf(entries []ocispec.Descriptor) ocispec.Index {
	version := specs.Versioned{SchemaVersion: 2}
	return ocispec.Index{Versioned: version, MediaType: ocispec.MediaTypeImageIndex, Manifests: entries}
}

// BlobsOf lists the Blobs of several nodes.
func BlobsOf(nodes []*Node) (blobs []ocispec.Descriptor) {
	for _, n := range nodes {
		blobs = append(blobs, n.Blobs()...)
	}
	return blobs
}

// ReadingFrom is a copy of a tree that has been read, whose blobs come through another reader.
func (n *Node) ReadingFrom(wrap func(store.Reader) store.Reader) *Node {
	copied := *n
	copied.Children = nil
	if n.From != nil {
		copied.From = wrap(n.From)
	}
	for _, child := range n.Children {
		copied.Children = append(copied.Children, child.ReadingFrom(wrap))
	}
	return &copied
}
