package document

import (
	"bytes"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// saved is a file's content in UTF-8, and the way back to it from the cleaned text.
type saved struct {
	content  string
	encoding encoding.Encoding
	shifts   []shift
}

// shift says that from an offset of the cleaned text on, the same byte of the content lies so much further.
type shift struct{ from, by int }

func decode(data []byte) (saved, error) {
	s := saved{encoding: encoding.Nop}
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		s.encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		s.encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	content, err := s.encoding.NewDecoder().Bytes(data)
	s.content = string(content)
	return s, err
}

// noise matches a line that is no part of the content.
var noise = regexp.MustCompile(`^(` + strings.Join([]string{
	"```\\w*",                      // Markdown's fences
	`[IWEF]\d{4} \d\d:\d\d:\d\d.*`, // what kubeadm and kubectl write to standard error
	`(?i:warning)(: | )\S.*`,
	`[ \t]*\[(WARNING[^\]]*|[a-z/-]+)\][: ].*`,
	` *\t[ \t]*`, // a blank line with a tab, which YAML's parser trips over
}, "|") + `)$`)

// isNoise spares the pattern the indented lines that make up most of a large file.
func isNoise(line string) bool {
	text := strings.TrimLeft(line, " \t")
	return (text == line || text == "" || text[0] == '[') && noise.MatchString(line)
}

// clean gives the text that parsers see, and records the shifts.
func (s *saved) clean() string {
	var out strings.Builder
	out.Grow(len(s.content))
	replace := func(next int, with string) int {
		out.WriteString(with)
		s.shifts = append(s.shifts, shift{from: out.Len(), by: next - out.Len()})
		return next
	}
	for at, lineStart := 0, true; at < len(s.content); {
		rest := s.content[at:]
		r, size := utf8.DecodeRuneInString(rest)
		if lineStart && r != '\ufeff' {
			lineStart = false
			if line := firstLine(rest); isNoise(line) {
				at = replace(at+len(line), "")
				continue
			}
		}
		switch {
		case r == '\r' && !strings.HasPrefix(rest, "\r\n"):
			at, lineStart = replace(at+size, "\n"), true
		case r == '\r' || r == '\ufeff' || r == '\u200b' || r == '\x1a' || r == 0:
			at = replace(at+size, "")
		case r == '\u00a0':
			at = replace(at+size, " ")
		case r == utf8.RuneError || r == '\u0085' || r == '\u2028' || r == '\u2029':
			// A legacy encoding may spoil a comment, and YAML would count the other three as line breaks.
			at = replace(at+size, "\ufffd")
		default:
			out.WriteString(rest[:size])
			at, lineStart = at+size, r == '\n'
		}
	}
	return out.String()
}

func firstLine(text string) string {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}

// inContent finds a part of the cleaned text. It leaves out what was dropped on either side of it.
func (s *saved) inContent(part span) span {
	find := func(offset int) int {
		after := sort.Search(len(s.shifts), func(i int) bool { return s.shifts[i].from > offset })
		if after == 0 {
			return offset
		}
		return offset + s.shifts[after-1].by
	}
	if part.from == part.to {
		return span{find(part.from), find(part.from)}
	}
	return span{find(part.from), find(part.to-1) + 1}
}
