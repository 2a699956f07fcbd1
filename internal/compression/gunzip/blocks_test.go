package gunzip

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

// writer builds gzip members from chosen codes, which need not be ones that a compressor would choose, or valid.
type writer struct {
	packed []byte
	bitAt  int
	// data is what the stream unpacks to, and its last member begins at start.
	data                []byte
	start               int
	literals, distances []codeword
}

// codeword has its bits in the order of the stream.
type codeword struct{ bits, width int }

func codewords(lengths []uint8) []codeword {
	words, next := make([]codeword, len(lengths)), 0
	for width := 1; width <= 15; width++ {
		for symbol, length := range lengths {
			if int(length) == width {
				words[symbol] = codeword{int(bits.Reverse16(uint16(next)) >> (16 - width)), width}
				next++
			}
		}
		next *= 2
	}
	return words
}

var fixedLiterals, fixedDistances = codewords(fixedLengths[:288]), codewords(fixedLengths[288:])

func (w *writer) put(value, width int) {
	for i := range width {
		if w.bitAt%8 == 0 {
			w.packed = append(w.packed, 0)
		}
		w.packed[w.bitAt/8] |= byte(value>>i&1) << (w.bitAt % 8)
		w.bitAt++
	}
}

func (w *writer) putCode(c codeword) { w.put(c.bits, c.width) }

// putBytes starts at the next whole byte.
func (w *writer) putBytes(data []byte) {
	w.packed = append(w.packed, data...)
	w.bitAt = 8 * len(w.packed)
}

func (w *writer) beginMember() *writer {
	w.putBytes([]byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"))
	w.start = len(w.data)
	return w
}

// endMember adds an empty last block and the trailer.
func (w *writer) endMember() {
	w.put(1|1<<1, 3+7)
	member := w.data[w.start:]
	w.putBytes(binary.LittleEndian.AppendUint64(nil, uint64(len(member))<<32|uint64(crc32.ChecksumIEEE(member))))
}

func (w *writer) storedBlock(data []byte) {
	w.put(0, 3)
	w.putBytes(binary.LittleEndian.AppendUint32(nil, uint32(^len(data))<<16|uint32(len(data))))
	w.putBytes(data)
	w.data = append(w.data, data...)
}

func (w *writer) storedBlocks(data []byte) {
	for part := range slices.Chunk(data, 0xffff) {
		w.storedBlock(part)
	}
}

func (w *writer) beginFixed() {
	w.put(1<<1, 3)
	w.literals, w.distances = fixedLiterals, fixedDistances
}

// beginDynamic writes each length in four bits, without repeats.
func (w *writer) beginDynamic(literals, distances []uint8) {
	w.put(2<<1, 3)
	w.put(len(literals)-257, 5)
	w.put(len(distances)-1, 5)
	w.put(19-4, 4)
	w.put(0, 3*3)
	for range 16 {
		w.put(4, 3)
	}
	for _, length := range slices.Concat(literals, distances) {
		w.put(int(bits.Reverse8(length)>>4), 4)
	}
	w.literals, w.distances = codewords(literals), codewords(distances)
}

func (w *writer) endBlock() { w.putCode(w.literals[endOfBlock]) }

func (w *writer) literal(symbol int) {
	w.putCode(w.literals[symbol])
	w.data = append(w.data, byte(symbol))
}

// ranged splits a number into a symbol and extra bits, where symbols come in groups of 1<<shift for each extra bit.
func ranged(number, shift int) (symbol, extraBits int) {
	extraBits = max(0, bits.Len(uint(number))-shift-1)
	return extraBits<<shift + number>>extraBits, extraBits
}

// match takes zeros for what lies before the data. A length of 258 has two spellings, and gets the short one if it can.
func (w *writer) match(length, distance int) {
	symbol, extraBits := ranged(length-3, 2)
	if length == 258 && w.literals[285].width > 0 {
		symbol, extraBits = 285-257, 0
	}
	w.putCode(w.literals[257+symbol])
	w.put(length-3, extraBits)
	symbol, extraBits = ranged(distance-1, 1)
	w.putCode(w.distances[symbol])
	w.put(distance-1, extraBits)
	for range length {
		var next byte
		if distance <= len(w.data) {
			next = w.data[len(w.data)-distance]
		}
		w.data = append(w.data, next)
	}
}

// randomLengths makes a complete code for all of some symbols. The more skewed it is, the more of its codes are long.
func randomLengths(random *rand.Rand, symbols int) []uint8 {
	lengths, skew := []uint8{1, 1}, random.Float64()
	for len(lengths) < symbols {
		at := len(lengths) - 1
		for lengths[at] == 15 || random.Float64() > skew {
			at = random.IntN(len(lengths))
		}
		lengths[at]++
		lengths = append(lengths, lengths[at])
	}
	random.Shuffle(symbols, func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	return lengths
}

func (w *writer) randomTokens(random *rand.Rand, count int) {
	matchShare := random.Float64()
	for range count {
		reach := min(len(w.data)-w.start, 2<<random.IntN(15))
		if reach == 0 || random.Float64() > matchShare {
			w.literal(random.IntN(256))
		} else {
			w.match(3+random.IntN(2<<random.IntN(8)), 1+random.IntN(reach))
		}
	}
}

// randomBlock has fewer than 1<<scale tokens.
func (w *writer) randomBlock(random *rand.Rand, scale int) {
	count := random.IntN(2 << random.IntN(scale))
	switch random.IntN(5) {
	case 0:
		w.storedBlock(noise(random, count))
		return
	case 1:
		w.beginFixed()
	default:
		literals := append(randomLengths(random, 285+random.IntN(2)), 0)[:286]
		w.beginDynamic(literals, randomLengths(random, 30))
	}
	w.randomTokens(random, count)
	w.endBlock()
}

func noise(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// unevenReader gives reads of any size, even none.
type unevenReader struct {
	io.Reader
	random *rand.Rand
}

func (u unevenReader) Read(p []byte) (int, error) {
	return u.Reader.Read(p[:min(len(p), u.random.IntN(2<<u.random.IntN(12)))])
}

// check compares a valid stream with what went into it.
func (w *writer) check(t *testing.T) {
	t.Helper()
	whole, uneven := bytes.NewReader(w.packed), unevenReader{bytes.NewReader(w.packed), rand.New(rand.NewPCG(5, 0))}
	for _, source := range []io.Reader{whole, uneven} {
		if got, err := unpack(source); err != nil || !bytes.Equal(got, w.data) {
			t.Fatalf("%T: got %d bytes and %v, want %d", source, len(got), err, len(w.data))
		}
	}
	agrees(t, w.packed)
}

// around makes a member with a block that has enough before and after it for the hot loop to be running.
func around(block func(w *writer)) *writer {
	w, random := new(writer).beginMember(), rand.New(rand.NewPCG(6, 0))
	w.storedBlock(noise(random, 2*idleDistance))
	block(w)
	w.endBlock()
	w.storedBlock(noise(random, 2*lookahead))
	w.endMember()
	return w
}

func TestBlocksOfEveryKindWithCodesOfEveryLength(t *testing.T) {
	for seed := range uint64(15) {
		w, random := new(writer), rand.New(rand.NewPCG(seed, 7))
		for range 1 + random.IntN(3) {
			w.beginMember()
			for range random.IntN(50) {
				w.randomBlock(random, 1+int(seed))
			}
			w.endMember()
		}
		w.check(t)
	}
}

func TestMatchesOfEveryLengthAtShortDistances(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 0))
	around(func(w *writer) {
		w.beginFixed()
		for length := 3; length <= 258; length++ {
			distances := []int{length - 1, length, length + 1}
			for distance := range copyStep + 2 {
				distances = append(distances, 1+distance)
			}
			for _, distance := range distances {
				for range min(distance, copyStep) {
					w.literal(random.IntN(256))
				}
				w.match(length, distance)
			}
		}
	}).check(t)
}

func TestAMatchReachesNoFurtherThanItsMembersStart(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 0))
	// After the longest first member, the output slides while the second is read.
	for _, before := range []int{0, 2000, outLimit - 1000} {
		for _, size := range []int{1, 4, idleDistance, 3000, history - 1} {
			for past := range 2 {
				w := new(writer).beginMember()
				w.storedBlocks(noise(random, before))
				w.endMember()
				w.beginMember().storedBlock(noise(random, size-1))
				w.beginFixed()
				w.literal('a')
				w.match(3, size+past)
				w.randomTokens(random, 50)
				w.endBlock()
				w.endMember()
				if _, err := unpack(bytes.NewReader(w.packed)); errors.Is(err, errCorrupt) != (past == 1) {
					t.Errorf("%d past a member of %d, after one of %d: %v", past, size, before, err)
				}
				agrees(t, w.packed)
			}
		}
	}
}

func TestTheLongestMatchesAtTheEndOfTheOutputBuffer(t *testing.T) {
	random := rand.New(rand.NewPCG(10, 0))
	filler := noise(random, outLimit)
	for _, short := range []int{0, 1, 2, 3, 258, 259, 260} {
		for _, distance := range []int{1, 259, history} {
			w := new(writer).beginMember()
			w.storedBlocks(filler[short+1:])
			w.beginFixed()
			w.literal('a')
			w.match(258, distance)
			w.match(258, history)
			w.randomTokens(random, 50)
			w.endBlock()
			w.endMember()
			w.check(t)
		}
	}
}

func TestLoneAndMissingCodes(t *testing.T) {
	literals := make([]uint8, 258)
	literals['a'], literals[endOfBlock], literals[257] = 1, 2, 2
	for _, c := range []struct {
		distances []uint8
		// use is the distance code's one bit, or -1 for a block with no match.
		use   int
		valid bool
	}{
		{[]uint8{0}, -1, true},
		{[]uint8{0}, 0, false},
		{[]uint8{0, 0, 0, 1}, 0, true},
		{[]uint8{0, 0, 0, 1}, 1, false},
		{[]uint8{2}, -1, false},
		{[]uint8{1, 2}, -1, false},
		{[]uint8{1, 1, 1}, -1, false},
	} {
		w := around(func(w *writer) {
			w.beginFixed() // this leaves full tables behind
			w.endBlock()
			w.beginDynamic(literals, c.distances)
			w.literal('a')
			if c.use >= 0 {
				w.distances = []codeword{3: {c.use, 1}}
				w.match(3, 4)
			}
		})
		if _, err := unpack(bytes.NewReader(w.packed)); (err == nil) != c.valid {
			t.Errorf("%v: %v", c, err)
		}
		agrees(t, w.packed)
	}
	onlyEnd := append(make([]uint8, endOfBlock), 1)
	around(func(w *writer) { w.beginDynamic(onlyEnd, []uint8{0}) }).check(t)
	for _, lengths := range [][]uint8{onlyEnd, make([]uint8, 257), append([]uint8{1, 1}, make([]uint8, 255)...)} {
		agrees(t, around(func(w *writer) {
			w.beginDynamic(lengths, []uint8{0})
			w.put(1, 1)
		}).packed)
	}
}

func TestReservedSymbolsAreRefused(t *testing.T) {
	for _, codes := range [][]codeword{
		{fixedLiterals[286], fixedDistances[9]},
		{fixedLiterals[287], fixedDistances[9]},
		{fixedLiterals[257], fixedDistances[30]},
		{fixedLiterals[257], fixedDistances[31]},
	} {
		for before := range 4 {
			w := around(func(w *writer) {
				w.beginFixed()
				for range before {
					w.literal('a')
				}
				w.putCode(codes[0])
				w.putCode(codes[1])
			})
			if got, err := unpack(bytes.NewReader(w.packed)); len(got) != 2*idleDistance+before || err == nil {
				t.Errorf("%v after %d literals: %d bytes, %v", codes, before, len(got), err)
			}
			agrees(t, w.packed)
		}
	}
}

func TestCutsAndDamageWhereTheHotLoopRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 0))
	for range 6 {
		w := around(func(w *writer) {
			w.beginDynamic(randomLengths(random, 286), randomLengths(random, 30))
			w.randomTokens(random, 200)
		})
		for at := 2 * idleDistance; at < len(w.packed); at += 1 + random.IntN(3) {
			agrees(t, w.packed[:at])
			damaged := bytes.Clone(w.packed)
			damaged[at] ^= 1 << random.IntN(8)
			agrees(t, damaged)
		}
	}
}
