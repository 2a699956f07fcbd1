package scan

import (
	"archive/tar"
	"fmt"
	"path"
	"strings"

	"github.com/fixarch/fixarch/internal/limits"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	// maxMappedID is the last user or group in a user namespace of the usual size.
	maxMappedID = 65535
)

// describe gives an entry's record, without its content.
func describe(h *tar.Header) record {
	r := record{path: path.Clean("/" + h.Name)}
	folder, name := path.Split(r.path)
	if name == opaqueName {
		return record{folder, attributes{kind: Opaque}}
	}
	if hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix); isWhiteout {
		return record{folder + hidden, attributes{kind: Whiteout}}
	}
	r.mode = uint16(h.Mode & 0o7777)
	r.uid, r.gid = uint32(h.Uid), uint32(h.Gid) //nolint:gosec // as chown
	_, r.hasACL = h.PAXRecords[attributePrefix+aclAttribute]
	r.capabilities, _ = parseCapabilities(h.PAXRecords[attributePrefix+capabilityAttribute])
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		r.kind = Regular
	case tar.TypeDir:
		r.kind = Folder
	case tar.TypeSymlink:
		r.kind, r.content = Symlink, &Content{Link: strings.Clone(h.Linkname)}
	case tar.TypeLink:
		r.kind, r.content = Hardlink, &Content{Link: path.Clean("/" + h.Linkname)}
	default:
		r.kind = Special
		if h.Typeflag == tar.TypeChar && h.Devmajor == 0 && h.Devminor == 0 {
			r.kind = hidingDevice
		}
	}
	return r
}

// checkHeader notes the faults that an entry has wherever it stands.
func (list *faults) checkHeader(h *tar.Header, r record) {
	if r.isRemoval() || r.path == "/" {
		return // nothing is made of these headers
	}
	if why := whyImpossible(h); why != "" {
		list.add(Fault{Kind: ImpossibleEntry, Path: r.path, Detail: why})
	}
	if r.uid > maxMappedID || r.gid > maxMappedID {
		list.add(Fault{Kind: HighOwner, Path: r.path, Detail: fmt.Sprintf("%d:%d", r.uid, r.gid)})
	}
	list.checkAttributes(h, r)
}

// whyImpossible says why containerd cannot make an entry, or gives "".
func whyImpossible(h *tar.Header) string {
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeDir, tar.TypeLink, tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return ""
	case tar.TypeSymlink:
		if h.Linkname == "" || len(h.Linkname) >= limits.PathBytes {
			return fmt.Sprintf("is a symbolic link with a target of %d bytes", len(h.Linkname))
		}
		return ""
	case tar.TypeGNUSparse:
		return "is a sparse file in GNU tar's old format"
	}
	return fmt.Sprintf("has the tar type %q", h.Typeflag)
}
