package report

import (
	"regexp"
	"strings"

	"github.com/fixarch/fixarch/internal/text"
)

// terminal lays text out in columns of a given width. All text is made inert on its way in.
type terminal struct {
	strings.Builder
	width int
	color bool
	// cuts means that the width is a screen's, so that a name too long for its row is shortened.
	cuts bool
}

// span is text in one colour. Its zero tone is plain, except in a verdict.
type span struct {
	text, colour string
}

const (
	bold = "1"
	dim  = "2"
)

func plain(text string) span { return span{text: text} }

func (v verdict) span() span {
	return span{v.Label, [...]string{dim, "32", "36", "33", "1;31"}[v.Tone]}
}

func widthOf(s string) int { return text.Width(text.OneLine(s)) }

func (t *terminal) paint(s span) string {
	if !t.color || s.colour == "" || s.text == "" {
		return text.OneLine(s.text)
	}
	return "\x1b[" + s.colour + "m" + text.OneLine(s.text) + "\x1b[0m"
}

const gap = 2

// row writes cells in columns. One that is too wide runs on into empty
// neighbours, or else has the line to itself.
func (t *terminal) row(columns []int, cells ...span) {
	var line string
	at, start := 0, 0
	for i, cell := range cells {
		if cell.text != "" {
			if at > 0 && at+gap > start {
				t.WriteString(line + "\n")
				line = ""
				at = 0
			}
			line += strings.Repeat(" ", start-at) + t.paint(cell)
			at = start + widthOf(cell.text)
		}
		start += columns[i] + gap
	}
	t.WriteString(line + "\n")
}

// paragraph wraps at spaces. Further lines of the text, such as a log's, are quoted and not wrapped.
func (t *terminal) paragraph(indent int, s span) {
	margin := strings.Repeat(" ", indent)
	room := t.width - indent
	if !t.cuts {
		room = 80 - indent // a pipe may end at a narrow screen
	}
	first, rest, more := strings.Cut(s.text, "\n")
	for _, line := range text.Wrap(t.words(text.OneLine(first), room), room) {
		t.WriteString(margin + t.paint(span{line, s.colour}) + "\n")
	}
	if !more {
		return
	}
	for line := range strings.SplitSeq(rest, "\n") {
		t.WriteString(margin + t.paint(span{"| ", dim}) + text.OneLine(line) + "\n")
	}
}

// words splits a line for wrapping. It parts a command in backticks only if that is wider than a line.
func (t *terminal) words(line string, width int) (all []string) {
	for _, word := range text.Words(line) {
		if widthOf(word) <= width {
			all = append(all, word)
			continue
		}
		for part := range strings.FieldsSeq(word) {
			all = append(all, t.withShortDigest(part, width))
		}
	}
	return all
}

var longDigest = regexp.MustCompile(`(sha256:[0-9a-f]{12})[0-9a-f]{52}`)

// withShortDigest shortens the digest in a word that a screen would break.
func (t *terminal) withShortDigest(word string, width int) string {
	if !t.cuts || widthOf(word) <= width {
		return word
	}
	return longDigest.ReplaceAllString(word, "$1…")
}

// fit shortens a name that is too long for a screen. It keeps the end, which says most.
func (t *terminal) fit(name string, width int) string {
	name = t.withShortDigest(text.OneLine(name), width)
	if !t.cuts || widthOf(name) <= width {
		return name
	}
	end := text.KeepEnd(name, width-1)
	if at := strings.IndexByte(end, '/'); at >= 0 {
		end = end[at:]
	}
	return "…" + end
}

// gapBefore leaves an empty line, unless nothing has been written yet.
func (t *terminal) gapBefore() {
	if t.Len() > 0 {
		t.WriteString("\n")
	}
}
