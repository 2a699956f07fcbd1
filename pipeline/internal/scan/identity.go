package scan

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fixarch/fixarch/platforms"
)

// Identity tells a file from another with the same name, mode and owner. Times are no part of it.
type Identity struct {
	Size int64
	// Sum is the SHA-256 of a regular file's bytes.
	Sum [sha256.Size]byte
	// Extras is a hash of the extended attributes, and of a special file's type and numbers. It is zero if there are
	// none.
	Extras [sha256.Size]byte
}

const identityBytes = 80

// identify is read for a comparison. It takes an entry of any kind.
func (c *contentReader) identify(r io.Reader, record record, h *tar.Header) (*Content, error) {
	identity := &Identity{Extras: extrasOf(h, record.kind)}
	switch {
	case record.kind == Regular:
	case record.isRemoval(), record.kind == Hardlink, *identity == Identity{}:
		return record.content, nil
	case record.kind == Symlink:
		return &Content{Link: record.content.Link, Identity: identity}, nil
	default:
		return &Content{Identity: identity}, nil
	}
	hash := sha256.New()
	c.file.Reset(io.TeeReader(r, hash))
	code, err := platforms.ReadExecutable(c.file, h.Size)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, c.file); err != nil {
		return nil, err
	}
	identity.Size, identity.Sum = h.Size, [sha256.Size]byte(hash.Sum(nil))
	if code != nil {
		code = &platforms.Executable{Format: code.Format, Platform: code.Platform, Object: code.Object}
	}
	return &Content{Code: code, Identity: identity}, nil
}

func extrasOf(h *tar.Header, kind Kind) (sum [sha256.Size]byte) {
	var extras []byte
	if kind == Special {
		extras = fmt.Appendln(extras, h.Typeflag, h.Devmajor, h.Devminor)
	}
	for _, key := range slices.Sorted(maps.Keys(h.PAXRecords)) {
		if strings.HasPrefix(key, attributePrefix) {
			extras = fmt.Appendf(extras, "%q%q", key, h.PAXRecords[key])
		}
	}
	if extras == nil {
		return sum
	}
	return sha256.Sum256(extras)
}
