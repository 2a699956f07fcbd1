package gunzip

import "math/bits"

// entry is what the next bits of input mean:
//
//	bits 0-5    the bits to drop: the code's and its extra ones
//	bits 8-11   the code's length, or for a link the second table's index width
//	bits 12-15  the kind
//	bits 16-31  a literal, a base length or distance, or the second table's start
//
// Zero is no code.
type entry uint32

const (
	isLiteral entry = 1 << (12 + iota)
	isRange
	isLink
	isEnd
)

func (e entry) width() uint     { return uint(e) & 63 }
func (e entry) codeWidth() uint { return uint(e>>8) & 15 }

// value adds the extra bits that follow the code in input to the base.
func (e entry) value(input uint64) int {
	return int(e>>16) + int(input&(1<<e.width()-1)>>e.codeWidth())
}

const (
	longestCode = 15
	// Codes up to these lengths are found with one look-up, and longer ones with two.
	literalRoot, distanceRoot = 11, 9
	// tableSize has room for 143 second tables of 16 entries, which is the most that 286 codes can need.
	tableSize = 8192
)

type table [tableSize]entry

// follow looks up the rest of a long code.
func (t *table) follow(link entry, input uint64) entry {
	return t[(uint64(link>>16)+input>>link.width()&(1<<link.codeWidth()-1))%tableSize]
}

// build fills the table for canonical Huffman codes, and reports whether their lengths make a code.
func (t *table) build(lengths []uint8, meanings []entry, root uint8) bool {
	var counts, next [longestCode + 2]uint16
	var longest uint8
	for _, length := range lengths {
		counts[length]++
		longest = max(longest, length)
	}
	room := 1
	for length := 1; length <= longestCode; length++ {
		next[length+1], room = (next[length]+counts[length])<<1, room<<1-int(counts[length])
	}
	// As in zlib, a lone code of one bit, or no code at all, may leave room unused.
	if room != 0 && (longest > 1 || counts[1] > 1) {
		return false
	}
	clear(t[:1<<root])
	free, second := entry(1)<<root, max(longest, root)-root
	for symbol, length := range lengths {
		if length == 0 {
			continue
		}
		code := entry(bits.Reverse16(next[length]) >> (16 - length))
		next[length]++
		slots, step := t[:1<<root], entry(1)<<length
		if length > root {
			link := &t[code&(1<<root-1)]
			if *link == 0 {
				*link, free = free<<16|isLink|entry(second)<<8|entry(root), free+1<<second
			}
			slots, code, step = t[*link>>16:][:1<<second], code>>root, step>>root
		}
		for e := meanings[symbol] + entry(length)<<8 + entry(length); int(code) < len(slots); code += step {
			slots[code] = e
		}
	}
	return true
}

// The meanings of the symbols, before their codes' lengths are added. Those without a kind are reserved.
var literalMeanings, distanceMeanings = func() (literals [288]entry, distances [32]entry) {
	for i := range entry(256) {
		literals[i] = i<<16 | isLiteral
	}
	literals[256], literals[285] = isEnd, 258<<16|isRange
	for i, base := entry(0), entry(3); i < 28; i++ {
		extra := max(i/4, 1) - 1
		literals[257+i], base = base<<16|isRange|extra, base+1<<extra
	}
	for i, base := entry(0), entry(1); i < 30; i++ {
		extra := max(i/2, 1) - 1
		distances[i], base = base<<16|isRange|extra, base+1<<extra
	}
	return literals, distances
}()
