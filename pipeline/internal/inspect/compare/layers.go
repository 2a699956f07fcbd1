package compare

import (
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
	"github.com/fixarch/fixarch/pipeline/internal/store"
)

// layer is a blob, with what its image's config says that it unpacks to.
type layer struct {
	ocispec.Descriptor
	// diffID is empty if the config does not have one for each layer.
	diffID digest.Digest
	from   store.Reader
}

func layerAt(n *image.Node, i int) layer {
	l := layer{Descriptor: n.Layers[i], from: n.From}
	if ids := n.Config.RootFS.DiffIDs; len(ids) == len(n.Layers) {
		l.diffID = ids[i]
	}
	return l
}

func layersOf(n *image.Node) (layers []layer) {
	for i := range n.Layers {
		layers = append(layers, layerAt(n, i))
	}
	return layers
}

func (l layer) sameContent(other layer) bool {
	return l.Digest == other.Digest || l.diffID != "" && l.diffID == other.diffID
}

// layerChanges lists the layers that were removed, and then the others that are not shared. One that has changed its
// place among the rest is removed and added.
func layerChanges(olds, news []layer) (changes []Layer, shared int) {
	var removed []Layer
	remove := func(gone []layer) {
		for _, l := range gone {
			removed = append(removed, Layer{Change: Removed, Digest: l.Digest, DiffID: l.diffID, Bytes: l.Size})
		}
	}
	for _, l := range news {
		change := Layer{Change: Added, Digest: l.Digest, DiffID: l.diffID, Bytes: l.Size}
		if at := slices.IndexFunc(olds, l.sameContent); at >= 0 {
			change.Change, change.OldDigest = Recompressed, olds[at].Digest
			remove(olds[:at])
			olds = olds[at+1:]
		}
		if change.OldDigest == l.Digest {
			shared++
		} else {
			changes = append(changes, change)
		}
	}
	remove(olds)
	return append(removed, changes...), shared
}

// sharedBase counts the lowest layers that have the same content in both.
func sharedBase(olds, news []layer) (count int) {
	for count < min(len(olds), len(news)) && olds[count].sameContent(news[count]) {
		count++
	}
	return count
}
