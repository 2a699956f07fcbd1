// Package limits bounds what an untrusted image may ask of fixarch. Each limit
// is far above what real images need.
package limits

import "fmt"

// The limits. docs/security.md lists them for users.
const (
	ManifestBytes = 8 << 20
	ConfigBytes   = 16 << 20
	IndexDepth    = 4
	// IndexEntries counts the entries of an index and of the indexes inside it.
	IndexEntries  = 1024
	Layers        = 1024
	LayerEntries  = 2_000_000
	NameBytes     = 256 << 20
	UnpackedBytes = 256 << 30
	PathBytes     = 4096
	Tags          = 1_000_000
	ZstdWindow    = 128 << 20
	// Links is Linux's own bound on the symbolic links in one lookup.
	Links = 40
	// ImageFiles counts the files and folders of all layers, with the folders that paths only imply.
	ImageFiles  = 3_000_000
	FolderDepth = PathBytes / 2
	// PathSteps bounds the work of placing an image's files: a step is one name of a path, or one byte of a link.
	PathSteps = 1_000_000_000
	// ImageFactBytes bounds the names, scripts and facts of programs that are kept of all of an image's layers.
	ImageFactBytes = 512 << 20
	// TreeBytes bounds the manifests and configs that are read of one index, with each counted for every entry.
	TreeBytes = 64 << 20
	// PatchBytes bounds a patch's download or local file, and a file that it takes from an image or an archive.
	PatchBytes int64 = 4 << 30
	// DocumentValues bounds the values in a manifest or config, since each takes far more memory than its text.
	DocumentValues = 100_000
)

// Error is a limit that was passed.
type Error struct {
	What  string
	Limit int64
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s is over the limit of %d", e.What, e.Limit)
}

// Check fails if value is past limit.
func Check[N int | int64](what string, value N, limit int64) error {
	if int64(value) > limit {
		return &Error{What: what, Limit: limit}
	}
	return nil
}
