package compare

import "github.com/opencontainers/go-digest"

// Change is what became of a platform, a layer or a file.
type Change string

// The changes.
const (
	Added   Change = "added"
	Removed Change = "removed"
	Changed Change = "changed"
	Same    Change = "same"
	// Recompressed is a layer with the same diff ID in another blob.
	Recompressed Change = "recompressed"
)

// Platform is what differs in one image of an index, or in an image that stands alone.
type Platform struct {
	// Platform is the new label, unless the platform was removed.
	Platform string `json:"platform"`
	// OldPlatform is the label of the image that it is compared with, if that is another.
	OldPlatform string        `json:"old-platform,omitempty"`
	Change      Change        `json:"change"`
	OldDigest   digest.Digest `json:"old-digest,omitempty"`
	NewDigest   digest.Digest `json:"new-digest,omitempty"`
	Fields      []Field       `json:"fields,omitempty"`
	Layers      []Layer       `json:"layers,omitempty"`
	// SharedLayers counts the layers that are the same blob in both.
	SharedLayers int    `json:"shared-layers,omitempty"`
	Files        []File `json:"files,omitempty"`
	// MoreFiles counts those that differ and are not listed.
	MoreFiles int      `json:"more-files,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// Field is a value that differs. Old and New are JSON, and empty for the side that lacks it.
type Field struct {
	Name string `json:"name"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
}

// Layer is one that was added, removed or recompressed.
type Layer struct {
	Change Change        `json:"change"`
	Digest digest.Digest `json:"digest"`
	// OldDigest is the blob that a recompressed layer had.
	OldDigest digest.Digest `json:"old-digest,omitempty"`
	DiffID    digest.Digest `json:"diff-id,omitempty"`
	Bytes     int64         `json:"bytes"`
}

// File is a path at which the merged file systems differ.
type File struct {
	Path   string `json:"path"`
	Change Change `json:"change"`
	// Differs lists what has changed: type, content, target, mode, owner or attributes.
	Differs []string   `json:"differs,omitempty"`
	Old     *FileState `json:"old,omitempty"`
	New     *FileState `json:"new,omitempty"`
}

// IsProgram reports whether the file is, or was, code for some platform.
func (f File) IsProgram() bool {
	return f.Old != nil && f.Old.Platform != "" || f.New != nil && f.New.Platform != ""
}

// FileState is what one side has at a path.
type FileState struct {
	// Type is file, folder, link or special.
	Type   string        `json:"type"`
	Mode   string        `json:"mode"`
	Owner  string        `json:"owner"`
	Bytes  int64         `json:"bytes,omitempty"`
	Digest digest.Digest `json:"digest,omitempty"`
	Target string        `json:"target,omitempty"`
	// Platform is what a program or library was built for.
	Platform string `json:"platform,omitempty"`
}
