package pack

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/fixarch/fixarch/pipeline/internal/image"
)

const (
	// wholeVersion is for an archive that has all its blobs. An update has a higher one, so that a release
	// that knows no updates refuses it.
	wholeVersion  = 1
	updateVersion = 2

	trailerFile = "fixarch.json"
	block       = 512
	// tailSize is the trailer's header and content, and the two blocks that end a tar.
	tailSize = 4 * block
)

// Trailer is an archive's last member, with its checksum. It shows damage anywhere in the file; only
// signatures show who made it.
type Trailer struct {
	Version  int    `json:"archive-version"`
	Platform string `json:"platform,omitempty"`
	// Digest covers every byte before the trailer.
	Digest digest.Digest `json:"digest"`
}

// IsUpdate reports whether the archive leaves out layers, which its BaseFile lists.
func (s Trailer) IsUpdate() bool { return s.Version == updateVersion }

func (s Trailer) tail() []byte {
	content := encode(s)
	var tail bytes.Buffer
	members := tar.NewWriter(&tail)
	// Memory does not fail.
	_ = errors.Join(writeMember(members, trailerFile, int64(len(content)), bytes.NewReader(content)), members.Close())
	return tail.Bytes()
}

var errNoTrailer = errors.New(
	"it is cut short or altered, or `fixarch export` did not write it: copy or export it again")

// Check reads a whole archive, and gives its trailer if every byte is as it was written.
func Check(archive *io.SectionReader) (trailer Trailer, err error) {
	tail := make([]byte, tailSize)
	body := archive.Size() - tailSize
	_, err = archive.ReadAt(tail, body)
	if err != nil || json.Unmarshal(bytes.TrimRight(tail[block:], "\x00"), &trailer) != nil {
		return trailer, errNoTrailer
	}
	if trailer.Version > updateVersion {
		return trailer, fmt.Errorf("archive version %d needs a newer fixarch: this one reads version %d",
			trailer.Version, updateVersion)
	}
	if trailer.Digest, err = digest.FromReader(io.NewSectionReader(archive, 0, body)); err != nil {
		return trailer, err
	}
	if trailer.Version < wholeVersion || !bytes.Equal(trailer.tail(), tail) {
		return trailer, errors.New("it has been altered since it was exported: copy or export it again")
	}
	return trailer, nil
}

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
			a.base.Layers[d] = names
			bytes += b.Size
			delete(a.blobs, d)
		}
	}
	return len(a.base.Layers), bytes
}
