package gunzip

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	klauspost "github.com/klauspost/compress/gzip"
)

func compress(data []byte, level int) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, level)
	w.Name, w.Comment, w.Extra = "name", "comment", []byte{1, 0, 2}
	_, _ = w.Write(data[:len(data)/3])
	_ = w.Flush()
	_, _ = w.Write(data[len(data)/3:])
	_ = w.Close()
	return out.Bytes()
}

func unpack(source io.Reader) ([]byte, error) {
	r := NewReader(source)
	defer r.Close()
	return io.ReadAll(r)
}

// sample mixes noise, skewed bytes (which get long codes) and repeats at every distance.
func sample(random *rand.Rand, size int) (data []byte) {
	for len(data) < size {
		kind, distance := random.IntN(4), 1+random.IntN(1<<random.IntN(16))
		for range random.IntN(1 << random.IntN(12)) {
			switch {
			case kind == 0:
				data = append(data, byte(random.Uint32()))
			case kind == 1 || distance > len(data):
				data = append(data, byte(random.ExpFloat64()*3))
			default:
				data = append(data, data[len(data)-distance])
			}
		}
	}
	return data[:size]
}

func TestItUnpacksWhatGzipPacks(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		first, second := sample(random, random.IntN(1<<random.IntN(21))), sample(random, random.IntN(300_000))
		packed := append(compress(first, random.IntN(12)-2), compress(second, random.IntN(12)-2)...)
		for _, source := range []io.Reader{bytes.NewReader(packed), iotest.OneByteReader(bytes.NewReader(packed)), iotest.DataErrReader(bytes.NewReader(packed))} {
			if got, err := unpack(source); err != nil || !bytes.Equal(got, append(first, second...)) {
				t.Fatalf("seed %d: %d bytes, %v", seed, len(got), err)
			}
		}
	}
}

func TestAStreamThatBreaksOffGivesOnlyTrueBytes(t *testing.T) {
	data, broken := sample(rand.New(rand.NewPCG(1, 0)), 3000), errors.New("reset")
	for _, level := range []int{gzip.NoCompression, gzip.BestCompression} {
		packed := compress(data, level)
		for end := range packed {
			got, err := unpack(bytes.NewReader(packed[:end]))
			_, sourceErr := unpack(io.MultiReader(bytes.NewReader(packed[:end]), iotest.ErrReader(broken)))
			if !bytes.HasPrefix(data, got) || !errors.Is(err, io.ErrUnexpectedEOF) || !errors.Is(sourceErr, broken) {
				t.Fatalf("level %d, cut at %d: %d bytes, %v and %v", level, end, len(got), err, sourceErr)
			}
		}
	}
}

// agrees compares with the standard library, which runtimes unpack with. A test's
// damage spoils the checksum, so the bytes before an error are compared too.
func agrees(t *testing.T, packed []byte) {
	got, err := unpack(bytes.NewReader(packed))
	var want []byte
	reference, wantErr := gzip.NewReader(bytes.NewReader(packed))
	if wantErr == nil {
		want, wantErr = io.ReadAll(reference)
	}
	if (err == nil) != (wantErr == nil) || !bytes.Equal(got, want) {
		t.Fatalf("%x: got %d bytes and %v, want %d and %v", packed, len(got), err, len(want), wantErr)
	}
}

// named is a member with a name of some length, and with the header's checksum, which Go's writer never adds.
func named(length int) []byte {
	header := append([]byte("\x1f\x8b\x08\x0a\x00\x00\x00\x00\x00\x03"), strings.Repeat("n", length)+"\x00"...)
	header = binary.LittleEndian.AppendUint16(header, uint16(crc32.ChecksumIEEE(header)))
	return append(header, "\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00"...)
}

func TestHeadersAndEndsAreTreatedAsTheStandardLibraryDoes(t *testing.T) {
	data := sample(rand.New(rand.NewPCG(4, 0)), 1500)
	whole := slices.Concat(named(3), compress(data, 0), compress(data, 9), named(511), compress(data, -2), named(512))
	for end := range len(whole) + 1 {
		agrees(t, whole[:end])
	}
	for bit := range 8 * len(named(3)) {
		damaged := named(3)
		damaged[bit/8] ^= 1 << (bit % 8)
		agrees(t, damaged)
	}
}

func TestWhatFollowsTheLastMemberIsToldApart(t *testing.T) {
	zeros := strings.Repeat("\x00", 2*inSize)
	for after, want := range map[string]error{
		"": nil, "\x00": ErrPadding, zeros: ErrPadding, "\x1f": ErrTrailing, zeros + "x": ErrTrailing,
		"\x1f\x8b": io.ErrUnexpectedEOF,
	} {
		got, err := unpack(bytes.NewReader(append(compress([]byte("data"), 6), after...)))
		if string(got) != "data" || !errors.Is(err, want) {
			t.Errorf("%.8q: got %q and %v, want %v", after, got, err, want)
		}
	}
}

func TestDamageIsTreatedAsTheStandardLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	for range 40 {
		packed := compress(sample(random, 1+random.IntN(2000)), gzip.DefaultCompression)
		for range 100 {
			damaged := bytes.Clone(packed)
			damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
			agrees(t, damaged)
		}
	}
}

func FuzzReader(f *testing.F) {
	for level := range 4 {
		f.Add(compress(sample(rand.New(rand.NewPCG(3, 0)), 200*level+20), level))
	}
	f.Add(compress(sample(rand.New(rand.NewPCG(3, 0)), 4*idleDistance), gzip.DefaultCompression))
	f.Add(slices.Concat(named(3), named(0), make([]byte, 12)))
	f.Fuzz(agrees)
}

// BenchmarkReader unpacks this test's own program, beside the two libraries.
func BenchmarkReader(b *testing.B) {
	program, err := os.ReadFile(os.Args[0])
	if err != nil {
		b.Fatal(err)
	}
	packed := compress(program, gzip.DefaultCompression)
	for name, open := range map[string]func(io.Reader) (io.Reader, error){
		"gunzip":    func(r io.Reader) (io.Reader, error) { return NewReader(r), nil },
		"klauspost": func(r io.Reader) (io.Reader, error) { return klauspost.NewReader(r) },
		"standard":  func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.SetBytes(int64(len(program))); b.Loop(); {
				r, _ := open(bytes.NewReader(packed))
				if _, err := io.Copy(io.Discard, r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
