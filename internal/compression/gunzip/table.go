package gunzip

import (
	"iter"
	"math/bits"
)

// entry is what a code means:
//
//	bits 0-5    the bits to drop: the code's and its extra ones
//	bits 6-7    in a pair's second code, how many literals the pair has
//	bits 8-13   the code's length
//	bits 14-15  the kind
//	bits 16-31  a base length or distance
//	bits 32-39  a literal
//	bits 40-47  a pair's second literal
//	bits 48-63  the mask for the extra bits, which are added to the base
//
// Zero is no code. The sum of a pair's two entries has the pair's width and its literals.
type entry uint64

// kind is what a code stands for. The symbols that RFC 1951 reserves have none, and no value.
type kind uint64

const (
	noKind kind = iota
	// isRange is a match's length, or its distance.
	isRange
	isLiteral
	isEnd
	kinds
)

func newEntry(k kind, base, extraBits int) entry {
	return entry(extraBits) | entry(k)<<14 | entry(base)<<16 | (1<<extraBits-1)<<48
}

func (e entry) withCodeWidth(width int) entry        { return e + entry(width)<<8 + entry(width) }
func (e entry) withLiteralCount(count int) entry     { return e | entry(count)<<6 }
func (e entry) withLiteral(literal byte) entry       { return e | entry(literal)<<32 }
func (e entry) withSecondLiteral(literal byte) entry { return e | entry(literal)<<40 }

func (e entry) width() int        { return int(e & 63) }
func (e entry) literalCount() int { return int(byte(e) >> 6) }
func (e entry) codeWidth() int    { return int(e >> 8 & 63) }
func (e entry) kind() kind        { return kind(e >> 14 & 3) }
func (e entry) base() int         { return int(uint32(e) >> 16) }
func (e entry) literal() byte     { return byte(e >> 32) }
func (e entry) literals() uint16  { return uint16(e >> 32) }

// value is the length or distance at the start of input. It is 0 for a code that stands for neither.
func (e entry) value(input uint64) int {
	return e.base() + int(input>>e.codeWidth()&uint64(e>>48))
}

const longestCode = 15

// table has the entry for each value of the next few bits of input, or zero where the code is longer than that. Its
// size in bytes matches the place of an entry's kind, so that one mask gives the offset of a kind's table.
type table [1 << 11]entry

// huffman is a canonical Huffman code.
type huffman struct {
	// lengths says, for the codes of each length, how many there are, the first of them, and where their entries start.
	lengths [longestCode + 1]struct{ count, firstCode, start int }
	// entries are in the order of their codes.
	entries [len(literalMeanings)]entry
}

// build takes the length of each symbol's code, and reports whether they make a code.
func (h *huffman) build(lengths []uint8, meanings []entry) bool {
	clear(h.lengths[:])
	for _, length := range lengths {
		h.lengths[length].count++
	}
	var next [longestCode + 1]int
	code, used := 0, 0
	for length := 1; length <= longestCode; length++ {
		same := &h.lengths[length]
		same.firstCode, same.start = code<<1, used
		next[length] = used
		code = same.firstCode + same.count
		used += same.count
	}
	// As in zlib, a lone code of one bit, or no code at all, may leave room unused.
	if code != 1<<longestCode && (used > 1 || used > h.lengths[1].count) {
		return false
	}
	next[0] = used // the symbols without a code go last
	for symbol, length := range lengths {
		h.entries[next[length]] = meanings[symbol].withCodeWidth(int(length))
		next[length]++
	}
	return true
}

// upTo yields the codes of up to some length, shortest first, each with its bits in the order of the input.
func (h *huffman) upTo(longest int) iter.Seq2[int, entry] {
	return func(yield func(int, entry) bool) {
		for length := 1; length <= longest; length++ {
			same := h.lengths[length]
			for rank, e := range h.entries[same.start:][:same.count] {
				code := uint16(same.firstCode+rank) << (16 - length)
				if !yield(int(bits.Reverse16(code)), e) {
					return
				}
			}
		}
	}
}

// fill makes the table for the codes of up to root bits. It starts with one entry, and doubles as the codes get longer.
func (h *huffman) fill(t *table, root int) {
	t[0] = 0
	size := 1
	for code, e := range h.upTo(root) {
		for size < 1<<e.codeWidth() {
			size += copy(t[size:], t[:size])
		}
		t[code] = e
	}
	for size < 1<<root {
		size += copy(t[size:], t[:size])
	}
}

// search finds the code at the start of input, which must be longer than some length.
func (h *huffman) search(input uint64, longerThan int) entry {
	code := int(bits.Reverse16(uint16(input)))
	for length := longerThan + 1; length <= longestCode; length++ {
		same := &h.lengths[length]
		if rank := code>>(16-length) - same.firstCode; rank < same.count {
			return h.entries[same.start+rank]
		}
	}
	return 0
}

// The meanings of the symbols, before their codes' lengths are added.
var literalMeanings, distanceMeanings = meanings()

func meanings() (literals [288]entry, distances [32]entry) {
	for i := range 256 {
		literals[i] = newEntry(isLiteral, 0, 0).withLiteral(byte(i))
	}
	literals[endOfBlock] = newEntry(isEnd, 0, 0)
	for i, base := 0, 3; i < 28; i++ {
		extraBits := max(i/4, 1) - 1
		literals[257+i] = newEntry(isRange, base, extraBits)
		base += 1 << extraBits
	}
	literals[285] = newEntry(isRange, 258, 0)
	for i, base := 0, 1; i < 30; i++ {
		extraBits := max(i/2, 1) - 1
		distances[i] = newEntry(isRange, base, extraBits)
		base += 1 << extraBits
	}
	return literals, distances
}
