package platforms

import (
	"bytes"
	"errors"
	"io"
)

// A watcher picks what it needs out of a file as the file goes by.
type watcher interface {
	see(offset uint64, chunk []byte)
}

// feed shows the watchers a whole file, whose head is already read. It overwrites the head.
func feed(watchers []watcher, head []byte, rest io.Reader) error {
	var offset uint64
	var err error
	for n := len(head); ; n, err = rest.Read(head) {
		for _, w := range watchers {
			w.see(offset, head[:n])
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		offset += uint64(n)
	}
}

// span collects up to limit bytes from a known offset.
type span struct {
	offset uint64
	limit  int
	// end, if it is set, is a marker after which nothing is wanted. One that straddles two chunks is passed over.
	end  []byte
	data []byte
}

func (s *span) see(offset uint64, chunk []byte) {
	next := s.offset + uint64(len(s.data))
	if next < offset || next-offset >= uint64(len(chunk)) {
		return
	}
	chunk = chunk[next-offset:]
	chunk = chunk[:min(len(chunk), s.limit-len(s.data))]
	if at := bytes.Index(chunk, s.end); s.end != nil && at >= 0 {
		chunk = chunk[:at+len(s.end)]
		s.limit = len(s.data) + len(chunk)
	}
	s.data = append(s.data, chunk...)
}

// search collects what follows the first few occurrences of a marker.
type search struct {
	marker, end []byte
	limit       int
	found       []span
	tail        []byte // the end of the previous chunk, for a marker that straddles two
}

const maxFinds = 6

func (s *search) see(offset uint64, chunk []byte) {
	overlap := len(s.marker) - 1
	seam := append(s.tail, chunk[:min(len(chunk), overlap)]...) //nolint:gocritic // tail is replaced below
	s.find(offset-uint64(len(s.tail)), seam)
	s.find(offset, chunk)
	if len(chunk) > overlap {
		seam = chunk
	}
	s.tail = append(s.tail[:0], seam[max(0, len(seam)-overlap):]...)
	for i := range s.found {
		s.found[i].see(offset, chunk)
	}
}

func (s *search) find(offset uint64, data []byte) {
	for len(s.found) < maxFinds {
		at := bytes.Index(data, s.marker)
		if at < 0 {
			return
		}
		data, offset = data[at+len(s.marker):], offset+uint64(at+len(s.marker))
		s.found = append(s.found, span{offset: offset, limit: s.limit, end: s.end})
	}
}
