package gunzip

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
	if !t.literals.build(literalLengths, literalMeanings[:]) || !t.distances.build(distanceLengths, distanceMeanings[:]) {
		return false
	}
	t.literals.fill(&t.first, firstRoot)
	t.distances.fill(&t.followers[isRange], followerRoot)
	t.spellOutLengths()
	t.fillSecondLiterals()
	return true
}

// spellOutLengths makes a length's extra bits part of its code, so that the base is the length. One that is then too
// long for the table is left out.
func (t *tables) spellOutLengths() {
	for code, e := range t.literals.upTo(firstRoot) {
		if e.width() == e.codeWidth() {
			continue
		}
		for input := code; input < len(t.first); input += 1 << e.codeWidth() {
			t.first[input] = 0
			if e.width() <= firstRoot {
				t.first[input] = newEntry(isRange, 0, e.value(uint64(input)), 0).withCodeWidth(e.width())
			}
		}
	}
}

// fillSecondLiterals lets a literal be followed by another. Any other code is left unread, and starts the next pair.
func (t *tables) fillSecondLiterals() {
	idle := newEntry(0, 0, idleDistance, 0)
	for input, e := range t.first[:1<<followerRoot] {
		follower := idle.withLiterals(1)
		if e.kind() == isLiteral && e.width() <= followerRoot {
			follower = (idle | e).withLiterals(2)
		}
		t.followers[isLiteral][input] = follower
	}
}

// pairs is the hot loop, and gives the new places in the input and the output. Whether a literal or a match comes next
// cannot be predicted, so it does not ask: each turn copies a match and writes two literals. What the pair does not call
// for lands past the end of the output, where the next turn overwrites it.
//
// It stops before a match that overlaps itself or reaches back too far, and before a code that the tables lack, which
// leads to a distance of 0.
func (b *buffers) pairs(bitAt, outAt int) (int, int) {
	// ahead is what the last pair left of its 57 bits. A pair takes at most 33, and the two look-ups need at most 20, so
	// they need not wait for the input to be loaded again.
	ahead := b.bitsAt(bitAt)
	for bitAt <= b.bitLimit && outAt < outLimit {
		first := b.first[ahead%(1<<firstRoot)]
		second := b.followers[first.kind()][ahead>>first.width()%(1<<followerRoot)]
		rest := b.bitsAt(bitAt) >> first.width()
		length, distance := first.base(), second.value(rest)
		if distance <= length || outAt-distance < b.outStart {
			break
		}
		ahead = rest >> second.width()
		bitAt += (first + second).width()

		to := outAt
		outAt += length
		for {
			b.copyAhead(to, to-distance)
			to += copyStep
			if to >= outAt {
				break
			}
		}
		literals := b.out[outAt&(outSize-1):][:2]
		literals[0], literals[1] = first.literal(), second.literal()
		outAt += second.literals()
	}
	return bitAt, outAt
}

// copyAhead copies a whole step, however little of it is wanted. Go moves 16 bytes inline, and more only by a call.
func (b *buffers) copyAhead(to, from int) {
	type half = [copyStep / 2]byte
	into, source := b.out[to&(outSize-1):][:copyStep], b.out[from&(outSize-1):][:copyStep]
	*(*half)(into) = half(source)
	*(*half)(into[copyStep/2:]) = half(source[copyStep/2:])
}
