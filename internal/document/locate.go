package document

import (
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// span is a range of bytes.
type span struct{ from, to int }

// These make each line break end in \n, and move no offset.
var (
	editorBreaks = strings.NewReplacer("\r\n", "\r\n", "\r", "\n")
	parserBreaks = strings.NewReplacer("\r\n", "\r\n", "\r", "\n", "\u0085", " \n", "\u2028", "  \n", "\u2029", "  \n")
)

var rareBreaks = []string{"\r", "\u0085", "\u2028", "\u2029"}

func lineStarts(text string, breaks *strings.Replacer) []int {
	lines := strings.TrimPrefix(text, "\ufeff") // a byte order mark has no column
	starts := []int{len(text) - len(lines)}
	if slices.ContainsFunc(rareBreaks, func(mark string) bool { return strings.Contains(lines, mark) }) {
		lines = breaks.Replace(lines)
	}
	for line := range strings.Lines(lines) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	return starts
}

// fileLine gives the file's line for an offset in this source.
func (s *source) fileLine(offset int) int {
	offset = max(0, min(offset, len(s.text)-1))
	if s.outer != nil {
		return Excerpt{s.outer, offset, offset + 1}.Line()
	}
	if s.lines == nil {
		s.lines = lineStarts(s.text, editorBreaks)
	}
	return s.linesBefore + max(1, sort.SearchInts(s.lines, offset+1))
}

// start is the node's offset in its source.
func (n *Node) start() int {
	if n.line == 0 {
		return n.offset
	}
	if n.source.parserLines == nil {
		n.source.parserLines = lineStarts(n.source.text, parserBreaks)
	}
	text := n.source.text
	starts := n.source.parserLines
	at, column := starts[min(n.line, len(starts))-1], 1
	last := &n.source.located
	if last.line == n.line && last.column <= n.column {
		at, column = last.offset, last.column
	}
	for range n.column - column {
		_, size := utf8.DecodeRuneInString(text[at:])
		at += size
	}
	last.line, last.column, last.offset = n.line, n.column, at
	return at
}

// properties matches the anchor and the tag that may stand before a scalar.
var properties = regexp.MustCompile(`^([&!]\S*\s+(#.*\s+)*)*`)

// valueStart is the offset of a scalar's content: after its opening quote, or a block's first line.
func (n *Node) valueStart() int {
	at := n.start()
	text := n.source.text
	if strings.HasPrefix(text[at:], "&") || strings.HasPrefix(text[at:], "!") {
		at += len(properties.FindString(text[at:]))
	}
	switch {
	case n.style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0:
		at++
	case n.style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at += len(firstLine(text[at:]))
	}
	return min(at, len(text))
}

func firstLine(text string) string {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}

// align finds each byte of a scalar's value in the source. Indentation and folding change only white space, so the
// other characters of the two come in the same order.
func (n *Node) align() []span {
	places := make([]span, len(n.Value))
	text := n.source.text
	at := n.valueStart()
	for i, wanted := range n.Value {
		place := span{at, at}
		for found := unicode.IsSpace(wanted); !found && at < len(text); {
			r, size := n.nextRune(text[at:])
			place = span{at, at + size}
			found = !unicode.IsSpace(r)
			at += size
		}
		for b := i; b < min(i+utf8.RuneLen(wanted), len(places)); b++ {
			places[b] = place
		}
	}
	return places
}

var hexDigitsAfter = map[byte]int{'x': 2, 'u': 4, 'U': 8}

// nextRune reads one character or escape. Of an escape it gives only as much as shows whether it is white space.
func (n *Node) nextRune(text string) (r rune, size int) {
	switch {
	case n.style&yaml.SingleQuotedStyle != 0 && strings.HasPrefix(text, "''"):
		return '\'', 2
	case n.style&yaml.DoubleQuotedStyle == 0 || text[0] != '\\' || len(text) < 2:
		return utf8.DecodeRuneInString(text)
	case strings.IndexByte("tnvfrN_LP \t\r\n", text[1]) >= 0:
		return ' ', 2
	}
	size = min(2+hexDigitsAfter[text[1]], len(text))
	r = hexRune(text[2:size])
	// JSON writes a character beyond 16 bits as two escapes.
	if rest := text[size:]; len(rest) >= 6 && strings.HasPrefix(rest, `\u`) {
		if utf16.DecodeRune(r, hexRune(rest[2:6])) != utf8.RuneError {
			size += 6
		}
	}
	return r, size
}

func hexRune(digits string) rune {
	code, _ := strconv.ParseInt(digits, 16, 32) // an escape without digits gives 0, which is not white space
	return rune(code)
}

func (e Excerpt) inSource() span {
	n := e.Node
	if n.Value == "" {
		return span{n.valueStart(), n.valueStart()}
	}
	if n.places == nil {
		n.places = n.align()
	}
	if e.From == e.To && e.From > 0 {
		return span{n.places[e.From-1].to, n.places[e.From-1].to}
	}
	if e.From == e.To {
		return span{n.places[0].from, n.places[0].from}
	}
	return span{n.places[e.From].from, n.places[e.To-1].to}
}

// inFile finds an excerpt in the file's content, through every scalar that it is embedded in.
func (e Excerpt) inFile() span {
	place := e.inSource()
	if outer := e.Node.source.outer; outer != nil {
		return Excerpt{outer, place.from, place.to}.inFile()
	}
	return e.Node.source.shifts.inContent(place)
}
