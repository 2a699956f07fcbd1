// Package text turns bytes into text, keeps the text of strangers harmless, and words things for people.
package text

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader reads a file as UTF-8. A byte order mark is dropped, and may say that the file is UTF-16.
func NewReader(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// Decode is NewReader for a file that is in memory.
func Decode(file []byte) []byte {
	decoded, _ := io.ReadAll(NewReader(bytes.NewReader(file))) // a broken character is replaced, and is no error
	return decoded
}

// EncodeLike undoes Decode: it gives content the byte order mark and the encoding of a file.
func EncodeLike(file, content []byte) []byte {
	order := unicode.LittleEndian
	switch {
	case bytes.HasPrefix(file, []byte("\xff\xfe")):
	case bytes.HasPrefix(file, []byte("\xfe\xff")):
		order = unicode.BigEndian
	case bytes.HasPrefix(file, []byte("\ufeff")):
		return append([]byte("\ufeff"), content...)
	default:
		return content
	}
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(content) // UTF-16 has every character
	return encoded
}
