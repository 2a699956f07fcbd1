package gunzip

import (
	"bytes"
	"encoding/binary"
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
		r.take(r.count % 8)
		r.storedLeft = r.take(16)
		r.next = (*Reader).stored
		ok = r.take(16) == r.storedLeft^0xffff
	case 1:
		ok = r.buildTables(fixedLengths, len(literalMeanings))
	case 2:
		ok = r.readTables()
	}
	if !ok {
		r.err = errCorrupt
	}
}

func (r *Reader) buildTables(lengths []uint8, literals int) bool {
	r.endWidth = int(lengths[endOfBlock])
	return r.literals.build(lengths[:literals], literalMeanings[:], literalRoot) &&
		r.distances.build(lengths[literals:], distanceMeanings[:], distanceRoot)
}

func (r *Reader) readTables() bool {
	const root = 7
	var room [286 + 30]uint8
	literals, distances, given := 257+r.take(5), 1+r.take(5), 4+r.take(4)
	for _, symbol := range []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}[:given] {
		room[symbol] = uint8(r.take(3))
	}
	if literals > 286 || distances > 30 || !r.distances.build(room[:19], literalMeanings[:], root) {
		return false
	}
	lengths := room[:0]
	for len(lengths) < literals+distances {
		e := r.distances[r.peek()%(1<<root)]
		r.take(e.width())
		length, times := uint8(e>>16), 1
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
	if r.fill(); r.storedLeft > 0 && r.unread() == 0 {
		r.err = r.endError()
		return
	}
	for ; r.storedLeft > 0 && r.count > 0 && r.unread() > 0 && r.outAt < outLimit; r.storedLeft-- {
		r.out[r.outAt], r.bits, r.count, r.outAt = byte(r.bits), r.bits>>8, r.count-8, r.outAt+1
	}
	if r.count == 0 && r.outAt < outLimit {
		n := copy(r.out[r.outAt:outLimit], r.in[r.inAt:][:min(r.storedLeft, r.inEnd-r.inAt)])
		r.bits, r.inAt, r.outAt, r.storedLeft = 0, r.inAt+n, r.outAt+n, r.storedLeft-n
	}
	if r.storedLeft == 0 {
		r.next = (*Reader).blockHeader
	}
}

// codes is the hot loop. It keeps its state in local variables, and calls nothing that is not inlined. Whether a code
// is a literal cannot be predicted, so the next one is looked up before that is asked.
func (r *Reader) codes() {
	r.fill()
	inLimit := r.inEnd - lookahead
	if r.inAt > inLimit {
		r.lastCode()
		return
	}
	b, outAt := r.buffers, r.outAt
	bits, count, inAt := b.refill(r.bits, r.count, r.inAt)
	e := b.literals[bits%(1<<literalRoot)]
	for inAt <= inLimit && outAt < outLimit {
		rest := bits >> e.width()
		next := b.literals[rest%(1<<literalRoot)]
		if e&isLiteral != 0 {
			b.out[outAt&(outSize-1)] = byte(e >> 16)
			outAt++
			bits, count, inAt = b.refill(rest, count-e.width(), inAt)
			e = next
			continue
		}
		if e&isRange == 0 {
			if e&isLink != 0 {
				e = b.literals.follow(e, bits)
				continue
			}
			bits, count, r.next = rest, count-e.width(), (*Reader).blockHeader
			if e&isEnd == 0 {
				r.err = errCorrupt
			}
			break
		}
		far := b.distances[rest%(1<<distanceRoot)]
		if far&isLink != 0 {
			far = b.distances.follow(far, rest)
		}
		length, distance := e.value(bits), far.value(rest)
		bits, count = rest>>far.width(), count-e.width()-far.width()
		if far&isRange == 0 || outAt-distance < r.outStart {
			r.err = errCorrupt
			break
		}
		// A length and a distance take at most 48 of the 64 bits, so the next code is there already.
		e = b.literals[bits%(1<<literalRoot)]
		bits, count, inAt = b.refill(bits, count, inAt)
		to := outAt
		outAt += length
		if distance < 8 {
			// The pattern repeats, so once it is written out to a word, a multiple of the distance serves as well.
			for end := to + 8; to < end; to++ {
				b.out[to&(outSize-1)] = b.out[(to-distance)&(outSize-1)]
			}
			distance = int("\x00\x08\x08\x09\x08\x0a\x0c\x0e"[distance&7])
		}
		for {
			into, from := b.out[to&(outSize-1):][:copyStep], b.out[(to-distance)&(outSize-1):][:copyStep]
			binary.LittleEndian.PutUint64(into, load(from))
			binary.LittleEndian.PutUint64(into[8:], load(from[8:]))
			binary.LittleEndian.PutUint64(into[16:], load(from[16:]))
			binary.LittleEndian.PutUint64(into[24:], load(from[24:]))
			if to += copyStep; to >= outAt {
				break
			}
		}
	}
	r.bits, r.count, r.inAt, r.outAt = bits, count, inAt, outAt
}

// lastCode reads a single code near the end of the input, so that no output comes of padding. Like Go's reader, it
// stops where the block could no longer end.
func (r *Reader) lastCode() {
	if r.unread() < r.endWidth {
		r.err = r.endError()
		return
	}
	e, length := r.takeCode(&r.literals, literalRoot)
	switch {
	case e&isLiteral != 0:
		r.out[r.outAt] = byte(e >> 16)
		r.outAt++
		return
	case e&isEnd != 0:
		r.next = (*Reader).blockHeader
		return
	}
	far, distance := r.takeCode(&r.distances, distanceRoot)
	if e&far&isRange == 0 || r.outAt-distance < r.outStart {
		r.err = errCorrupt
		return
	}
	for range length {
		r.out[r.outAt] = r.out[r.outAt-distance]
		r.outAt++
	}
}

func (r *Reader) takeCode(t *table, root uint) (e entry, value int) {
	bits := r.peek()
	if e = t[bits%(1<<root)]; e&isLink != 0 {
		e = t.follow(e, bits)
	}
	r.take(e.width())
	return e, e.value(bits)
}

func load(bytes []byte) uint64 { return binary.LittleEndian.Uint64(bytes) }
