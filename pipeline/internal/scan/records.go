package scan

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/fixarch/fixarch/internal/safefile"
)

// A layer's records are kept in compressed chunks, so that neither a scan nor a merge holds them all.
// A chunk is the length of its rows, the rows, and the gob of the contents that they refer to. A row is:
//
//	the length that its path shares with the one before, the length of the rest, and the rest
//	its kind and flags, mode, user and group
//	its capabilities, if it has any
//
// The numbers are varints. Rows are written by hand because there are millions, and gob is several times slower.

const (
	chunkBytes = 128 << 10

	kindMask, hasACL, hasContent, hasCapabilities = 0x0f, 0x10, 0x20, 0x40
)

// record is one entry of a layer.
type record struct {
	// path is clean and absolute. An Opaque record's ends in a slash.
	path string
	attributes
}

type attributes struct {
	// content is nil for most files, about which there is nothing more to know.
	content      *Content
	capabilities uint64
	uid, gid     uint32
	mode         uint16
	kind         Kind
	// hasACL means that more users may have access than the mode says.
	hasACL bool
}

func (a *attributes) isRemoval() bool { return a.kind == Whiteout || a.kind == Opaque }

// These options are valid, so neither constructor fails.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(chunkBytes), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil)
		return decoder
	})
)

// recordWriter adds records to a layer.
type recordWriter struct {
	layer *Layer
	spill *Spill

	// The rest is the chunk that is being filled.
	rows         []byte
	contents     []*Content
	contentBytes int
	previous     string
}

func (w *recordWriter) write(r record) error {
	shared := 0
	for shared < min(len(r.path), len(w.previous)) && r.path[shared] == w.previous[shared] {
		shared++
	}
	rest := r.path[shared:]
	flags := uint64(r.kind)
	if r.hasACL {
		flags |= hasACL
	}
	if r.capabilities != 0 {
		flags |= hasCapabilities
	}
	if r.content != nil {
		flags |= hasContent
		w.contents = append(w.contents, r.content)
		w.contentBytes += r.content.size()
	}
	w.rows = binary.AppendUvarint(binary.AppendUvarint(w.rows, uint64(shared)), uint64(len(rest)))
	w.rows = append(w.rows, rest...)
	for _, number := range [...]uint64{flags, uint64(r.mode), uint64(r.uid), uint64(r.gid)} {
		w.rows = binary.AppendUvarint(w.rows, number)
	}
	if r.capabilities != 0 {
		w.rows = binary.AppendUvarint(w.rows, r.capabilities)
	}
	w.previous = r.path
	w.layer.Nodes += int64(1 + strings.Count(rest, "/"))
	w.layer.Bytes += int64(len(r.path) - strings.LastIndexByte(r.path[:shared], '/'))
	if len(w.rows)+w.contentBytes >= chunkBytes {
		return w.flush()
	}
	return nil
}

func (w *recordWriter) flush() error {
	if len(w.rows) == 0 {
		return nil
	}
	chunk := bytes.NewBuffer(append(binary.AppendUvarint(nil, uint64(len(w.rows))), w.rows...))
	if len(w.contents) > 0 {
		if err := gob.NewEncoder(chunk).Encode(w.contents); err != nil {
			return err
		}
	}
	w.layer.chunks = append(w.layer.chunks, w.spill.add(compressor().EncodeAll(chunk.Bytes(), nil)))
	w.layer.Bytes += int64(w.contentBytes)
	*w = recordWriter{layer: w.layer, spill: w.spill, rows: w.rows[:0]}
	return nil
}

// eachRecord visits the records in the order of the tar, until visit gives false.
func (l *Layer) eachRecord(visit func(record) bool) error {
	var path []byte
	for _, chunk := range l.chunks {
		rows, contents, err := readChunk(chunk)
		if err != nil {
			return fmt.Errorf("reading a layer's facts back from a temporary file: %w", err)
		}
		for len(rows) > 0 {
			shared, length := rows.number(), rows.number()
			path, rows = append(path[:shared], rows[:length]...), rows[length:]
			flags := rows.number()
			r := record{string(path), attributes{kind: Kind(flags & kindMask), hasACL: flags&hasACL != 0}}
			r.mode, r.uid, r.gid = uint16(rows.number()), rows.number(), rows.number() //nolint:gosec // as written
			if flags&hasCapabilities != 0 {
				r.capabilities = rows.wideNumber()
			}
			if flags&hasContent != 0 {
				r.content, contents = contents[0], contents[1:]
			}
			if !visit(r) {
				return nil
			}
		}
	}
	return nil
}

// unread is the rest of a chunk. The chunk's checksum has shown it to be as it was written.
type unread []byte

func (u *unread) wideNumber() uint64 {
	value, n := binary.Uvarint(*u)
	*u = (*u)[n:]
	return value
}

func (u *unread) number() uint32 {
	if first := (*u)[0]; first < 0x80 {
		*u = (*u)[1:]
		return uint32(first)
	}
	return uint32(u.wideNumber()) //nolint:gosec // no larger one is written
}

func readChunk(chunk *io.SectionReader) (rows unread, contents []*Content, err error) {
	packed := make([]byte, chunk.Size())
	if _, err := chunk.ReadAt(packed, 0); err != nil {
		return nil, nil, err
	}
	if rows, err = decompressor().DecodeAll(packed, nil); err != nil {
		return nil, nil, err
	}
	length := rows.number()
	if encoded := rows[length:]; len(encoded) > 0 {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&contents)
	}
	return rows[:length], contents, err
}

// Spill is the temporary file in which a run keeps its layers' records. A nil Spill keeps them in memory.
type Spill struct {
	dir string

	mu   sync.Mutex
	file *safefile.Scratch
	size int64
}

// NewSpill makes its file under dir, once one is needed.
func NewSpill(dir string) *Spill { return &Spill{dir: dir} }

// Close removes the file. The layers that were read into it can no longer be merged.
func (s *Spill) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Discard()
	}
}

// add keeps a copy of data. That stays in memory if it is tiny, or if the disk will not take it.
func (s *Spill) add(data []byte) *io.SectionReader {
	const tiny = 256
	if s != nil && len(data) > tiny {
		if written, err := s.write(data); err == nil {
			return written
		}
	}
	return io.NewSectionReader(bytes.NewReader(bytes.Clone(data)), 0, int64(len(data)))
}

func (s *Spill) write(data []byte) (_ *io.SectionReader, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = safefile.NewScratch(s.dir); err != nil {
			return nil, err
		}
	}
	if _, err := s.file.WriteAt(data, s.size); err != nil {
		return nil, err
	}
	written := io.NewSectionReader(s.file, s.size, int64(len(data)))
	s.size += written.Size()
	return written, nil
}
