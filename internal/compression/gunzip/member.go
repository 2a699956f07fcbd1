package gunzip

import (
	"compress/gzip"
	"errors"
	"hash/crc32"
	"io"
)

// maxTextBytes is the longest name or comment that Go's reader takes, with its final zero.
const maxTextBytes = 512

func (r *Reader) header() {
	const hasChecksum, hasExtra, hasName, hasComment, reserved = 2, 4, 8, 16, 0xe0
	r.crc = 0
	if r.headerBytes(3) != 0x088b1f {
		r.err = errCorrupt
		return
	}
	flags := r.headerBytes(1)
	if r.headerBytes(6); flags&hasExtra != 0 {
		r.headerBytes(r.headerBytes(2))
	}
	valid := (!r.Strict || flags&reserved == 0) &&
		(flags&hasName == 0 || r.headerText()) &&
		(flags&hasComment == 0 || r.headerText()) &&
		(flags&hasChecksum == 0 || r.take(16) == int(r.crc&0xffff))
	if !valid {
		r.err = gzip.ErrHeader
		return
	}
	r.outStart = r.outAt
	r.crc, r.size = 0, 0
	r.lastBlock = false
	r.next = (*Reader).blockHeader
}

// headerBytes adds bytes to the header's checksum, and gives the first of them as a little-endian number.
func (r *Reader) headerBytes(count int) (value int) {
	for i := 0; i < count && !r.overrun(); i++ {
		next := r.take(8)
		r.crc = ^(crc32.IEEETable[byte(^r.crc)^byte(next)] ^ ^r.crc>>8)
		value |= next << (8 * i)
	}
	return value
}

// headerText skips a name or a comment, and reports whether it ends in time.
func (r *Reader) headerText() bool {
	for range maxTextBytes {
		if r.headerBytes(1) == 0 {
			return true
		}
	}
	return false
}

func (r *Reader) trailer() {
	r.sum()
	r.skipToByte()
	crc, size := r.take(32), r.take(32)
	switch next := r.peek(); {
	case crc != int(r.crc) || size != int(r.size):
		r.err = errCorrupt
	case r.unread() == 0:
		r.err = r.sourceErr
	case r.unread() >= 16 && next&0xffff == 0x8b1f:
		r.next = (*Reader).header
	default:
		r.next = (*Reader).padding
	}
}

// padding reads a byte after the last member. Any but a zero may be the start of a member that was damaged.
func (r *Reader) padding() {
	switch r.peek(); {
	case r.unread() == 0 && errors.Is(r.sourceErr, io.EOF):
		r.err = ErrPadding
	case r.unread() == 0:
		r.err = r.sourceErr
	case r.take(8) != 0:
		r.err = ErrTrailing
	}
}
