package pack

import (
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// BaseFile is the member of an update that holds its Base.
const BaseFile = "base.json"

// Base is what an update builds on.
type Base struct {
	// Name is the earlier archive's or lock's, for messages.
	Name string `json:"name"`
	// Layers gives for each layer the names that had it, one for each repository.
	Layers map[digest.Digest][]string `json:"layers"`
}

// mayLeaveOut keeps signatures in an update, so that it is checked without a look at the mirror.
func mayLeaveOut(layer ocispec.Descriptor) bool {
	const maxSignatureBytes = 64 << 10
	return image.IsFileSystem(layer) || layer.Size > maxSignatureBytes
}

// LeaveOut makes the archive an update, without the layers that the base had. It keeps every manifest and config,
// and so can be the base of the next update. It comes after the last Add.
func (a *Archive) LeaveOut(earlier Base) (layers int, bytes int64) {
	a.base = &Base{Name: earlier.Name, Layers: map[digest.Digest][]string{}}
	for d, b := range a.blobs {
		if names := earlier.Layers[d]; names != nil && !a.needed[d] {
			a.base.Layers[d], bytes = names, bytes+b.Size
			delete(a.blobs, d)
		}
	}
	return len(a.base.Layers), bytes
}
