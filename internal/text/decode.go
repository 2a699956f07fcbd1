// Package text turns bytes into text, keeps the text of strangers harmless, and words things for people.
package text

import (
	"bytes"
	"errors"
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
	decoded := bytes.NewBuffer(make([]byte, 0, len(file)+bytes.MinRead))
	_, _ = decoded.ReadFrom(NewReader(bytes.NewReader(file))) // a broken character is replaced, and is no error
	return decoded.Bytes()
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

var errBinary = errors.New("it is an archive or other binary data, and not text: unpack it, and name the text file. " +
	"To judge the images in an archive, run `fixarch audit ARCHIVE`")

const chunkBytes = 64 << 10

// ReadAll gives the bytes of a text file as they are. It stops at the first stretch that is not text.
func ReadAll(r io.Reader) ([]byte, error) {
	var file bytes.Buffer
	if _, err := io.Copy(io.Discard, NewStrictReader(io.TeeReader(r, &file))); err != nil {
		return nil, err
	}
	return file.Bytes(), nil
}

// NewStrictReader is NewReader, and fails at the first stretch that is not text.
func NewStrictReader(file io.Reader) io.Reader { return &strictReader{from: NewReader(file)} }

type strictReader struct {
	from  io.Reader
	chunk bytes.Buffer
	// err follows the chunk, and every later read gives it again.
	err error
}

func (r *strictReader) Read(p []byte) (int, error) {
	if r.chunk.Len() == 0 && r.err == nil {
		_, r.err = io.CopyN(&r.chunk, r.from, chunkBytes)
		if isBinary(r.chunk.Bytes()) {
			r.chunk.Reset()
			r.err = errBinary
		}
	}
	if r.chunk.Len() == 0 {
		return 0, r.err
	}
	return r.chunk.Read(p)
}

// isBinary reports whether a chunk is not text. It knows a tar or a disk by its runs of zeros, firmware by its runs of
// ones, and what is compressed or compiled by its control characters. Text may have zeros between its characters or at
// its end, and a terminal's colours.
func isBinary(chunk []byte) bool {
	content := bytes.TrimRight(chunk, "\x00")
	hasRun := func(of byte) bool { return bytes.Contains(content, bytes.Repeat([]byte{of}, 8)) }
	if len(chunk)-len(content) == chunkBytes || hasRun(0) || hasRun(0xff) {
		return true
	}
	controls := 0
	for _, b := range content {
		if b < '\x1a' && (b > 0 && b < '\t' || b > '\r') {
			controls++
		}
	}
	return controls*100 > len(content)
}
