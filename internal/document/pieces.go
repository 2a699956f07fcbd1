package document

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"github.com/klauspost/compress/s2"

	"github.com/fixarch/fixarch/internal/text"
)

// Stream is a file that may be too long to hold as text. It keeps what it has read compressed, since standard input
// cannot be read again.
type Stream struct {
	from   io.Reader
	packer *s2.Writer
	packed bytes.Buffer
}

// NewStream reads UTF-8, or UTF-16 with a byte order mark.
func NewStream(file io.Reader) *Stream {
	s := &Stream{}
	s.packer = s2.NewWriter(&s.packed, s2.WriterConcurrency(1), s2.WriterBlockSize(256<<10))
	s.from = io.TeeReader(text.NewStrictReader(file), s.packer)
	return s
}

// Whole gives all of the file for reading, whatever pieces were taken before. It ends the stream.
func (s *Stream) Whole() (*File, error) {
	_, err := io.Copy(io.Discard, s.from)
	if err := errors.Join(err, s.packer.Close()); err != nil {
		return nil, err
	}
	var content strings.Builder
	_, err = io.Copy(&content, s2.NewReader(&s.packed))
	return &File{content: content.String()}, err
}

// cutter finds the places at which a text can be cut.
type cutter interface {
	// next looks further along a text that starts at the last cut, for a cut after at least size bytes.
	// It gives the zero cut if it needs more text, and false if the cuts so far were wrong.
	next(text []byte, size int) (_ cut, ok bool)
}

// cut ends a piece at an offset. The tail makes a whole document of that piece, and the head of the next one.
type cut struct {
	at         int
	tail, head string
}

// Pieces cuts a long file between its documents, and between the `items` of a list, so that neither its text nor its
// trees need be in memory together. Each piece knows its lines in the file, and all but the last have at least size
// bytes.
//
// Only Whole can be trusted once a piece is nil, as for a short file, or fails to parse, as when it uses an anchor of
// another.
func (s *Stream) Pieces(size int) iter.Seq[*File] {
	return func(yield func(*File) bool) {
		var pending bytes.Buffer
		_, err := io.CopyN(&pending, s.from, int64(size))
		var cuts cutter = &yamlCutter{}
		if bytes.HasPrefix(pending.Bytes(), []byte("{")) {
			cuts = &jsonCutter{}
		}
		var last cut
		lines := 0
		take := func(c cut) *File {
			body := pending.Next(c.at)
			piece := &File{
				content: last.head + string(body) + c.tail,
				isPiece: true, linesBefore: lines - strings.Count(last.head, "\n"),
			}
			last, lines = c, lines+breaksIn(body)
			return piece
		}
		for {
			switch c, ok := cuts.next(pending.Bytes(), size); {
			case ok && c.at > 0:
				if !yield(take(c)) {
					return
				}
			case ok && err == nil:
				// Doubling keeps a cutter from going over one long line or string again and again.
				_, err = io.CopyN(&pending, s.from, int64(max(size, pending.Len())))
			case ok && errors.Is(err, io.EOF) && last.at > 0:
				yield(take(cut{at: pending.Len()}))
				return
			default:
				yield(nil)
				return
			}
		}
	}
}

// breaksIn counts the ends of lines, of which a carriage return on its own is one.
func breaksIn(text []byte) int {
	return bytes.Count(text, []byte("\n")) + bytes.Count(text, []byte("\r")) - bytes.Count(text, []byte("\r\n"))
}
