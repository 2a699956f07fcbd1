package plan

import (
	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

// Observed is what one repository holds now, as far as a plan needs it.
type Observed struct {
	// Tags has those that exist. For a prune they are all of them, whoever made them.
	Tags  map[string]digest.Digest
	Graph image.Graph

	// Vouched has the holdings for which a name's tag and signature stand, so that nothing more was read.
	Vouched map[TagOf]bool
	// Whole has the trees of which every manifest and blob is there, and Damaged those that no mirror can make whole.
	Whole, Damaged map[digest.Digest]bool
	// Signed has the manifests that lack no signature or other attachment.
	Signed map[ManifestUnder]bool
	// Contents has what can be copied, from the source or from a mirror.
	Contents map[digest.Digest]Content
	// MayLackAttachments has the trees of which a mirror that could not be read may have more attachments.
	MayLackAttachments map[digest.Digest]bool

	// Attached has the subject of each tag that holds an attachment, as its content shows.
	Attached map[string]digest.Digest
	// Awaited has, for a stale name, a successor that the mirror lacks.
	Awaited map[string]string
}

// TagOf is a tag as one name needs it. Names whose tags begin alike may share a former history tag.
type TagOf struct{ Name, Tag string }

// ManifestUnder is a manifest as one name needs it in one tree. A name and its history may share a platform, and want
// different things attached to it.
type ManifestUnder struct {
	Name         string
	Root, Digest digest.Digest
}

// Under is one of the manifests of the holding's tree.
func (h Holding) Under(manifest digest.Digest) ManifestUnder {
	return ManifestUnder{h.Name, h.Digest, manifest}
}

// NewObserved has seen nothing yet.
func NewObserved() Observed {
	return Observed{
		Tags: map[string]digest.Digest{}, Graph: image.Graph{}, Vouched: map[TagOf]bool{},
		Whole: map[digest.Digest]bool{}, Damaged: map[digest.Digest]bool{},
		MayLackAttachments: map[digest.Digest]bool{}, Signed: map[ManifestUnder]bool{},
		Contents: map[digest.Digest]Content{}, Attached: map[string]digest.Digest{}, Awaited: map[string]string{},
	}
}
