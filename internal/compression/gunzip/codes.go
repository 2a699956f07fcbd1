package gunzip

// codes reads on in a block, as far as the buffers allow. What pairs stops before is left to oneCode, and so is the
// end of the input, one code for each step, so that no output comes of padding.
func (r *Reader) codes() {
	r.fill()
	r.bitLimit = (r.inEnd - lookahead) * 8
	for r.oneCode() {
		r.bitAt, r.outAt = r.pairs(r.bitAt, r.outAt)
		if r.bitAt > r.bitLimit || r.outAt >= outLimit {
			return
		}
	}
}

// oneCode reads a literal, a match or the block's end, and reports whether the block goes on. Like Go's reader, it
// stops where too little input is left for the block to end.
func (r *Reader) oneCode() bool {
	if r.unread() < r.endWidth {
		r.err = r.endError()
		return false
	}
	e, length := r.takeCode(&r.literals, &r.first, firstRoot)
	switch {
	case e.kind() == isLiteral:
		r.out[r.outAt] = e.literal()
		r.outAt++
		return true
	case length > 0:
		return r.match(length)
	case e.kind() == isEnd:
		r.next = (*Reader).blockHeader
	default:
		r.err = errCorrupt
	}
	return false
}

// match reads a distance and copies from there. It reports whether it could.
func (r *Reader) match(length int) bool {
	e, distance := r.takeCode(&r.distances, &r.followers[isRange], followerRoot)
	from := r.outAt - distance
	if e.kind() != isRange || from < r.outStart {
		r.err = errCorrupt
		return false
	}
	// A match that overlaps itself repeats a pattern, so each copy doubles what the next can take.
	for end := r.outAt + length; r.outAt < end; {
		r.outAt += copy(r.out[r.outAt:end], r.out[from:r.outAt])
	}
	return true
}

// takeCode reads a code and its extra bits. The table has the codes of up to root bits.
func (r *Reader) takeCode(all *huffman, short *table, root int) (e entry, value int) {
	input := r.bitsAt(r.bitAt)
	e = short[input&(1<<root-1)]
	if e == 0 {
		e = all.search(input, root)
	}
	r.bitAt += e.width()
	return e, e.value(input)
}
