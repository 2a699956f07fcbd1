// Package scan turns layers into facts about their files, and merges those
// facts into the file system that a container would see. It never writes a
// layer's files to disk.
package scan

import (
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/fixarch/fixarch/internal/compression"
	"github.com/fixarch/fixarch/pipeline/internal/scan/dynamic"
	"github.com/fixarch/fixarch/platforms"
)

// Version changes whenever the same layer would give other facts.
const Version = 4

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
	// hidingDevice is the character device 0:0, which is what overlayfs takes for a whiteout.
	hidingDevice
)

// Layer is the facts of one layer. They depend on its bytes alone.
type Layer struct {
	Compression compression.Format
	// DiffID is the SHA-256 of the unpacked bytes. It is empty for a layer without
	// compression, whose diff ID is its own digest.
	DiffID digest.Digest
	// Nodes is at least the number of files and folders that the layer adds to a file system,
	// and Bytes the size of their names and contents.
	Nodes, Bytes int64
	// Faults are those that its headers and its compression show. Merge finds the others.
	Faults faults

	// chunks have its records.
	chunks []*io.SectionReader
}

// Content is what is known of the inside of a file or link.
type Content struct {
	Link string
	Code *platforms.Executable
	// Dynamic is set for ELF programs and libraries.
	Dynamic *dynamic.Info
	// Text is the whole of a file that start-up depends on, such as a shell script or /etc/passwd.
	Text      string
	TextState TextState
	// Identity is set only by a Scanner that identifies.
	Identity *Identity
}

// size estimates the bytes of memory that the content takes.
func (c *Content) size() int {
	const contentBytes, codeBytes, moduleBytes = 64, 384, 48
	size := contentBytes + len(c.Link) + len(c.Text)
	if c.Code != nil {
		size += codeBytes + len(c.Code.Interpreter)
		for module, version := range c.Code.Modules {
			size += moduleBytes + len(module) + len(version)
		}
	}
	if c.Identity != nil {
		size += identityBytes
	}
	if c.Dynamic != nil {
		size += c.Dynamic.Size()
	}
	return size
}

// TextState says whether a file's text was kept.
type TextState uint8

// The states of a file's text.
const (
	// TextIgnored files are of no kind that is kept.
	TextIgnored TextState = iota
	TextKept
	TextPastLimit
)

// Entry is a file of the merged file system.
type Entry struct {
	Content
	// Path is where the file really is.
	Path string
	Kind Kind
	// Mode has the permission, set-ID and sticky bits.
	Mode     uint16
	UID, GID uint32
	HasACL   bool
	// Capabilities has a bit for each capability without which the file cannot be executed: its permitted set, if it
	// has the effective flag.
	Capabilities uint64
	// Runnable means that some execute bit is set.
	Runnable bool
	// Layer is the position, among those merged, of the layer that the file came from.
	Layer int
}
