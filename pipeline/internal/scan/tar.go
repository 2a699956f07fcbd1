package scan

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/internal/limits"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
)

// tally adds up what a layer has asked for so far.
type tally struct {
	entries, names, unpacked int64
}

func (t *tally) add(h *tar.Header) error {
	t.entries++
	t.names += int64(len(h.Name) + len(h.Linkname))
	t.unpacked += 512 + min(max(h.Size, 0), limits.UnpackedBytes)
	return errors.Join(
		limits.Check("the number of entries in a layer", t.entries, limits.LayerEntries),
		limits.Check("the length of a path in a layer", max(len(h.Name), len(h.Linkname)), limits.PathBytes),
		limits.Check("the total length of a layer's paths", t.names, limits.NameBytes),
		limits.Check("a layer's unpacked size in bytes", t.unpacked, limits.UnpackedBytes),
	)
}

func (r reader) readTar(ctx context.Context, unpacked io.Reader, into *Layer) error {
	archive := tar.NewReader(unpacked)
	member := compression.Cancellable(ctx, archive) // the holes of a sparse one never pass through the stream
	contents := contentReader{file: bufio.NewReaderSize(nil, sniffBytes), collector: dynamic.Collector{Grow: r.grow}}
	records := recordWriter{layer: into, spill: r.spill}
	var asked tally
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Runtimes read past the tar's end too, to the compression's own checksum.
			_, err = io.Copy(io.Discard, unpacked)
			return cmp.Or(err, records.flush())
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := asked.add(header); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		record := describe(header)
		if record.kind == Regular {
			if record.content, err = contents.read(member, record, header.Size); err != nil {
				return fmt.Errorf("%s: %w", record.path, err)
			}
		}
		if err := records.write(record); err != nil {
			return err
		}
		r.buffers.ShrinkTo(r.decoderBytes)
	}
}

func describe(h *tar.Header) record {
	r := record{path: path.Clean("/" + h.Name)}
	folder, name := path.Split(r.path)
	if name == ".wh..wh..opq" {
		return record{folder, attributes{kind: Opaque}}
	}
	if hidden, isWhiteout := strings.CutPrefix(name, ".wh."); isWhiteout {
		return record{folder + hidden, attributes{kind: Whiteout}}
	}
	r.mode = uint16(h.Mode & 0o7777)
	r.uid, r.gid = uint32(h.Uid), uint32(h.Gid) //nolint:gosec // as chown
	_, r.hasACL = h.PAXRecords["SCHILY.xattr.system.posix_acl_access"]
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
	}
	return r
}
