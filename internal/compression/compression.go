// Package compression unpacks layers and archives, within limits. It tells a stream's format from its first bytes,
// since file names and media types are often wrong about that.
package compression

import "bytes"

// Format is a way of compressing a tar archive.
type Format string

// The formats that container runtimes unpack.
const (
	None Format = "none"
	Gzip Format = "gzip"
	Zstd Format = "zstd"
)

// Bzip2 is a format of release archives only. Detect never gives it.
const Bzip2 Format = "bzip2"

// MagicBytes is how much of a stream Detect needs.
const MagicBytes = 4

// Detect gives the format of a stream that starts with head.
func Detect(head []byte) Format {
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), isSkippableZstdFrame(head):
		return Zstd
	}
	return None
}

func isSkippableZstdFrame(head []byte) bool {
	return len(head) >= MagicBytes && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}
