// Package gunzip reads gzip streams (RFC 1952 and 1951). Unpacking layers is
// most of fixarch's processor time, and the Go libraries take their input a byte
// at a time so as not to read past a stream's end. This one reads ahead, eight
// bytes at once. For every input it gives the bytes that Go's own reader gives, and
// fails if that does, since container runtimes unpack with it.
package gunzip

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

var errCorrupt = errors.New("the gzip data is corrupt")

// These come in place of io.EOF, once every member has been read and checked.
var (
	ErrPadding  = errors.New("zeros follow the gzip data")
	ErrTrailing = errors.New("other bytes follow the gzip data, which may be corrupt")
)

const (
	history = 32 << 10
	// The sizes are powers of two, so that masking an index spares a bounds check.
	inSize, outSize = 64 << 10, 128 << 10
	// outLimit leaves room for the longest match, copied in whole steps.
	outLimit = outSize - 300
	// copyStep is how much of a match is copied whatever its length. Most are shorter.
	copyStep = 32
	// lookahead is the input that one step may load. Past the end of the stream it is zeros.
	lookahead = 16
)

// Reader unpacks one or more gzip members.
type Reader struct {
	// Strict refuses a header with a reserved flag, as `gzip -t` does and Go's reader does not.
	Strict bool

	source io.Reader
	// next is the step that goes on from here.
	next func(*Reader)
	err  error

	// The input is in[:inEnd], of which bitAt bits have been used.
	bitAt, inEnd int
	sourceErr    error

	// out[outRead:outAt] waits to be read.
	outRead, outAt int
	summed         int
	crc, size      uint32

	lastBlock  bool
	storedLeft int
	// endWidth is the length of the code that ends the block.
	endWidth int
	// hasFixedTables spares a row of blocks with the fixed codes, which may be tiny, the building of their tables.
	hasFixedTables bool

	*buffers
}

type buffers struct {
	tables
	in  [inSize + lookahead]byte
	out [outSize + copyStep]byte
	// Matches may refer to out[outStart:], and pairs stops past bitLimit. They are here, and not in the Reader, because
	// pairs has no register for a second pointer.
	outStart, bitLimit int
}

var spare = sync.Pool{New: func() any { return new(buffers) }}

// NewReader unpacks source. It may read past the end of the gzip data.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source, next: (*Reader).header, buffers: spare.Get().(*buffers)}
}

// Close gives the buffers back. The Reader must not be used again.
func (r *Reader) Close() {
	spare.Put(r.buffers)
	r.buffers = nil
}

func (r *Reader) Read(p []byte) (int, error) {
	for r.outRead == r.outAt {
		if r.err != nil {
			return 0, r.err
		}
		if r.outAt >= outLimit {
			r.slide()
		}
		r.next(r)
		if r.overrun() { // the step took padding for data
			r.outAt = r.outRead
			r.err = r.endError()
		}
	}
	n := copy(p, r.out[r.outRead:r.outAt])
	r.outRead += n
	return n, nil
}

func (r *Reader) slide() {
	r.sum()
	moved := r.outAt - history
	copy(r.out[:], r.out[moved:r.outAt])
	r.outStart, r.outRead, r.outAt, r.summed = max(0, r.outStart-moved), history, history, history
}

func (r *Reader) sum() {
	r.crc = crc32.Update(r.crc, crc32.IEEETable, r.out[r.summed:r.outAt])
	r.size += uint32(r.outAt - r.summed)
	r.summed = r.outAt
}

// fill makes sure of the lookahead, unless the source has ended.
func (r *Reader) fill() {
	if r.unread() >= lookahead*8 || r.sourceErr != nil {
		return
	}
	r.inEnd = copy(r.in[:], r.in[r.bitAt/8:r.inEnd])
	r.bitAt %= 8
	for r.unread() < lookahead*8 && r.sourceErr == nil {
		var n int
		n, r.sourceErr = r.source.Read(r.in[r.inEnd : inSize-lookahead])
		r.inEnd += n
	}
	clear(r.in[r.inEnd:][:lookahead])
}

// unread is the number of bits that are buffered and real. It is below zero once padding has been used.
func (r *Reader) unread() int { return r.inEnd*8 - r.bitAt }

func (r *Reader) overrun() bool { return r.unread() < 0 }

func (r *Reader) endError() error {
	if errors.Is(r.sourceErr, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return r.sourceErr
}

// peek gives the next bits, as bitsAt does.
func (r *Reader) peek() uint64 {
	r.fill()
	return r.bitsAt(r.bitAt)
}

// bitsAt gives at least 57 bits of input, with the first as the lowest.
func (b *buffers) bitsAt(at int) uint64 {
	return binary.LittleEndian.Uint64(b.in[at>>3&(inSize-1):]) >> (at & 7)
}

// take reads up to 32 bits.
func (r *Reader) take(n int) int {
	value := r.peek() & (1<<n - 1)
	r.bitAt += n
	return int(value)
}

// skipToByte drops the rest of a byte that has been begun.
func (r *Reader) skipToByte() { r.bitAt += -r.bitAt & 7 }
