// Package scan turns layers into facts about their files, and merges those
// facts into the file system that a container would see. It never writes a
// layer's files to disk.
package scan

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/pipeline/internal/gunzip"
	"github.com/fixarch/fixarch/pipeline/internal/limits"
	"github.com/fixarch/fixarch/platforms"
)

// Version changes whenever the same layer would give other facts.
const Version = 1

// Kind is the type of an entry in a layer.
type Kind uint8

// The kinds of entry.
const (
	Regular Kind = iota
	Folder
	Symlink
	Hardlink
	Special
	// Whiteout removes its path from lower layers.
	Whiteout
	// Opaque hides what lower layers have in its folder.
	Opaque
)

// Entry is one file of a layer.
type Entry struct {
	Path     string
	Kind     Kind
	Link     string
	Runnable bool // some execute bit is set
	Code     *platforms.Executable
}

// Layer is the facts of one layer, in the order of its tar.
type Layer struct {
	Entries []Entry
}

// MalformedError is a layer that arrived whole and is not a readable tar.
type MalformedError struct{ Cause error }

func (e *MalformedError) Error() string { return "not a readable tar archive: " + e.Cause.Error() }

// Read scans a gzip, zstd or plain tar stream to its end, so that a reader
// which checks a digest has its say. The content decides the compression, since
// media types are often wrong.
func Read(blob io.Reader) (*Layer, error) {
	buffered := bufio.NewReaderSize(blob, 16<<10)
	layer, err := readCompressed(buffered)
	if limit := new(limits.Error); errors.As(err, &limit) {
		return nil, err
	}
	// A transfer fault looks like a bad archive, so it is ruled out first.
	if _, transferErr := io.Copy(io.Discard, blob); transferErr != nil {
		return nil, transferErr
	}
	if err != nil {
		return nil, &MalformedError{err}
	}
	return layer, nil
}

// zstdSlots bounds memory: a zstd decoder holds megabytes where gzip holds kilobytes.
var zstdSlots = make(chan struct{}, 4)

func readCompressed(r *bufio.Reader) (*Layer, error) {
	magic, _ := r.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		unpacked := gunzip.NewReader(r)
		defer unpacked.Close()
		return readTar(unpacked)
	case isZstd(magic):
		zstdSlots <- struct{}{}
		defer func() { <-zstdSlots }()
		unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		defer unpacked.Close()
		return readTar(unpacked)
	}
	return readTar(r)
}

func isZstd(magic []byte) bool {
	skippableFrame := len(magic) == 4 && magic[0]&0xf0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18"
	return skippableFrame || string(magic) == "\x28\xb5\x2f\xfd"
}

// budget adds up what a layer has asked for so far.
type budget struct {
	entries, names, unpacked int64
}

func (b *budget) spend(h *tar.Header) error {
	b.entries++
	b.names += int64(len(h.Name) + len(h.Linkname))
	b.unpacked += 512 + min(max(h.Size, 0), limits.UnpackedBytes)
	return errors.Join(
		limits.Check("the number of entries in a layer", b.entries, limits.LayerEntries),
		limits.Check("the length of a path in a layer", max(len(h.Name), len(h.Linkname)), limits.PathBytes),
		limits.Check("the total length of a layer's paths", b.names, limits.NameBytes),
		limits.Check("a layer's unpacked size in bytes", b.unpacked, limits.UnpackedBytes),
	)
}

// drain reads past the tar's end, as runtimes do, so that the compression's own checksum has its say.
func (b *budget) drain(r io.Reader) error {
	rest, err := io.Copy(io.Discard, io.LimitReader(r, limits.UnpackedBytes-b.unpacked+1))
	return cmp.Or(err, limits.Check("a layer's unpacked size in bytes", b.unpacked+rest, limits.UnpackedBytes))
}

func readTar(r io.Reader) (*Layer, error) {
	layer, archive := &Layer{}, tar.NewReader(r)
	var spent budget
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return layer, spent.drain(r)
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, err
		}
		if err := spent.spend(header); err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		entry := describe(header)
		if entry.Kind == Regular {
			if entry.Code, err = platforms.ReadExecutable(archive, header.Size); err != nil {
				return nil, fmt.Errorf("%s: %w", entry.Path, err)
			}
		}
		layer.Entries = append(layer.Entries, entry)
	}
}

func describe(h *tar.Header) Entry {
	entry := Entry{Path: path.Clean("/" + h.Name), Runnable: h.Mode&0o111 != 0, Kind: Special}
	folder, name := path.Split(entry.Path)
	switch {
	case name == ".wh..wh..opq":
		return Entry{Path: path.Clean(folder), Kind: Opaque}
	case strings.HasPrefix(name, ".wh."):
		return Entry{Path: folder + name[len(".wh."):], Kind: Whiteout}
	}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		entry.Kind = Regular
	case tar.TypeDir:
		entry.Kind = Folder
	case tar.TypeSymlink:
		entry.Kind, entry.Link = Symlink, strings.Clone(h.Linkname)
	case tar.TypeLink:
		entry.Kind, entry.Link = Hardlink, path.Clean("/"+h.Linkname)
	}
	return entry
}
