package gunzip

import (
	"bytes"
	"slices"
)

const endOfBlock = 256

var fixedLengths = slices.Concat(
	bytes.Repeat([]uint8{8}, 144),
	bytes.Repeat([]uint8{9}, 112),
	bytes.Repeat([]uint8{7}, 24),
	bytes.Repeat([]uint8{8}, 8),
	bytes.Repeat([]uint8{5}, 32),
)

func (r *Reader) blockHeader() {
	if r.lastBlock {
		r.trailer()
		return
	}
	var ok bool
	r.lastBlock = r.take(1) == 1
	r.next = (*Reader).codes
	switch r.take(2) {
	case 0:
		r.skipToByte()
		r.storedLeft = r.take(16)
		r.next = (*Reader).stored
		ok = r.take(16) == r.storedLeft^0xffff
	case 1:
		ok = r.hasFixedTables || r.buildTables(fixedLengths, len(literalMeanings))
		r.hasFixedTables = true
	case 2:
		r.hasFixedTables = false
		ok = r.readTables()
	}
	if !ok {
		r.err = errCorrupt
	}
}

func (r *Reader) buildTables(lengths []uint8, literals int) bool {
	r.endWidth = int(lengths[endOfBlock])
	return r.build(lengths[:literals], lengths[literals:])
}

func (r *Reader) readTables() bool {
	const root = 7
	var room [286 + 30]uint8
	literals, distances, given := 257+r.take(5), 1+r.take(5), 4+r.take(4)
	for _, symbol := range []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}[:given] {
		room[symbol] = uint8(r.take(3))
	}
	// The lengths have a code of their own, which borrows the place of the literals'.
	if literals > 286 || distances > 30 || !r.literals.build(room[:19], literalMeanings[:]) {
		return false
	}
	r.literals.fill(&r.first, root)
	lengths := room[:0]
	for len(lengths) < literals+distances {
		e := r.first[r.peek()%(1<<root)]
		r.bitAt += e.width()
		length, times := e.literal(), 1
		switch {
		case e == 0, length == 16 && len(lengths) == 0:
			return false
		case length == 16:
			length, times = lengths[len(lengths)-1], 3+r.take(2)
		case length == 17:
			length, times = 0, 3+r.take(3)
		case length == 18:
			length, times = 0, 11+r.take(7)
		}
		for range times {
			lengths = append(lengths, length)
		}
	}
	return len(lengths) == literals+distances && r.buildTables(lengths, literals)
}

func (r *Reader) stored() {
	r.fill()
	if r.storedLeft > 0 && r.unread() == 0 {
		r.err = r.endError()
		return
	}
	buffered := r.in[r.bitAt/8 : r.inEnd]
	n := copy(r.out[r.outAt:outLimit], buffered[:min(len(buffered), r.storedLeft)])
	r.bitAt += 8 * n
	r.outAt += n
	r.storedLeft -= n
	if r.storedLeft == 0 {
		r.next = (*Reader).blockHeader
	}
}
