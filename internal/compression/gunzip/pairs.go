package gunzip

import "encoding/binary"

const (
	// Codes up to these lengths are found in a table. The longer ones are rare, and are searched for.
	firstRoot, followerRoot = 11, 9
	// idleDistance is what a pair of literals has for a distance. Bytes that were written just now are slow to read.
	idleDistance = 1024
)

// tables are a block's two codes, laid out for reading in pairs: a length and its distance, or one or two literals.
type tables struct {
	// followers has the table for a pair's second code, by the kind of its first. Those of the kinds that start no pair
	// stay empty. The field comes first, since an offset would add to the time of every look-up.
	followers           [kinds]table
	first               table
	literals, distances huffman
}

// build reports whether the lengths make two codes.
func (t *tables) build(literalLengths, distanceLengths []uint8) bool {
	if !t.literals.build(literalLengths, literalMeanings[:]) {
		return false
	}
	if !t.distances.build(distanceLengths, distanceMeanings[:]) {
		return false
	}
	t.literals.fill(&t.first, firstRoot)
	t.distances.fill(&t.followers[isRange], followerRoot)
	t.spellOutLengths()
	t.fillSecondLiterals()
	return true
}

// spellOutLengths makes a length's extra bits part of its code, so that its base is all of it. One that is too wide
// for that loses its kind, and so starts no pair.
func (t *tables) spellOutLengths() {
	for code, e := range t.literals.upTo(firstRoot) {
		extraBits := e.width() - e.codeWidth()
		if extraBits == 0 {
			continue
		}
		tooWide := newEntry(noKind, e.base(), extraBits).withCodeWidth(e.codeWidth())
		for input := code; input < len(t.first); input += 1 << e.codeWidth() {
			t.first[input] = tooWide
			if e.width() <= firstRoot {
				t.first[input] = newEntry(isRange, e.value(uint64(input)), 0).withCodeWidth(e.width())
			}
		}
	}
}

// fillSecondLiterals lets a literal be followed by another. Any other code is left unread, and starts the next pair.
func (t *tables) fillSecondLiterals() {
	idle := newEntry(noKind, idleDistance, 0)
	for input, e := range t.first[:1<<followerRoot] {
		follower := idle.withLiteralCount(2).withSecondLiteral(e.literal()).withCodeWidth(e.width())
		// Two tests that stand apart become conditional moves, where one with || would branch.
		if e.kind() != isLiteral {
			follower = idle.withLiteralCount(1)
		}
		if e.width() > followerRoot {
			follower = idle.withLiteralCount(1)
		}
		t.followers[isLiteral][input] = follower
	}
}

// word is what a match is copied in. Go moves it with one instruction each way.
type word = [8]byte

// wordOrMore has, for each distance below a word, its least multiple that is not.
var wordOrMore = [8]uint8{0, 8, 8, 9, 8, 10, 12, 14}

// pairs is the hot loop, and gives the new places in the input and the output. Whether a literal or a match comes next
// cannot be predicted, so it does not ask: each turn copies a match and writes two literals. What the pair does not
// call for lands past the end of the output, where the next turn overwrites it.
//
// It stops before a code that starts no pair or that the tables lack, which leads to a distance of 0, and before a
// distance that reaches back too far. Near a member's start, that includes idleDistance.
func (b *buffers) pairs(bitAt, outAt int) (int, int) {
	// ahead is what the last pair left of its 57 bits. A pair takes at most 33, and the two look-ups need at most 20,
	// so they need not wait for the input to be loaded again.
	ahead := b.bitsAt(bitAt)
	for bitAt <= b.bitLimit && uint(outAt) < outLimit {
		first := b.first[ahead%(1<<firstRoot)]
		second := b.followers[first.kind()][ahead>>first.width()%(1<<followerRoot)]
		rest := b.bitsAt(bitAt) >> first.width()
		length, distance := first.base(), second.value(rest)
		to, from := outAt, outAt-distance
		if from < b.outStart {
			break
		}
		if distance < len(word{}) {
			if distance == 0 {
				break
			}
			// The pattern repeats, so once it is written out to a word, a multiple of the distance serves as well.
			for i := range len(word{}) {
				b.out[to+i] = b.out[(from+i)&(outSize-1)]
			}
			to += len(word{})
			from = to - int(wordOrMore[distance&7])
		}
		pair := first + second
		ahead = rest >> second.width()
		bitAt += pair.width()
		outAt += length

		into, source := b.out[to&(outSize-1):][:copyStep], b.out[from&(outSize-1):][:copyStep]
		*(*word)(into) = word(source)
		*(*word)(into[8:]) = word(source[8:])
		*(*word)(into[16:]) = word(source[16:])
		*(*word)(into[24:]) = word(source[24:])
		for done := copyStep; done < length; done += 16 {
			into, source = b.out[(to+done)&(outSize-1):][:16], b.out[(from+done)&(outSize-1):][:16]
			*(*word)(into) = word(source)
			*(*word)(into[8:]) = word(source[8:])
		}
		binary.LittleEndian.PutUint16(b.out[outAt&(outSize-1):], pair.literals())
		outAt += pair.literalCount()
	}
	return bitAt, outAt
}
