package document

import (
	"regexp"
	"slices"
	"sort"
	"strings"
)

// debris is what editors, web pages and terminals add to a file. Each kind includes the one before, and is more
// easily mistaken for content.
type debris int

const (
	// pasted debris is never part of a value: code fences, blank lines with tabs, no-break spaces as indentation.
	pasted debris = iota
	// logged debris could be: invisible characters anywhere, klog's lines, and the warnings of kubeadm's checks.
	logged
	// captured debris could be a top-level key: what else kubeadm and kubectl write to standard error.
	captured
	// indented debris could be a line of a script: kubeadm's phases, after somebody has indented them.
	indented
)

const (
	klogStart = `^[IWEF]\d{4} \d\d:\d\d:\d\d`
	// kubeadm starts a line with one of these.
	checkLabel = `\[WARNING[^\]]*\]:? +[^\s#,]`
	phaseLabel = `\[[a-z/-]+\]:? +[^\s#,]`
)

var debrisLines = []*regexp.Regexp{
	// YAML's parser trips over tabs before nothing or a comment.
	pasted:   regexp.MustCompile("^(```\\w*| *\t)\\s*(#.*)?$"),
	logged:   regexp.MustCompile(klogStart + `|^[ \t]*` + checkLabel),
	captured: regexp.MustCompile(`^(?i:warning):? \S|^` + phaseLabel),
	indented: regexp.MustCompile(`^[ \t]+` + phaseLabel),
}

var (
	// entryLine matches a key whose value is more than prose.
	entryLine = regexp.MustCompile(`^[\w ./-]+: +([{|>&*!#]|[\["'](.*[\]"'])?\s*(#.*)?$)`)

	klogLine  = regexp.MustCompile(klogStart + `.*\]`)
	checkLine = regexp.MustCompile(checkLabel)
	// strayRune matches an invisible character, or a no-break space where YAML's syntax has a space.
	strayRune = regexp.MustCompile(`(?m)[\x{200b}\x{feff}]|^[ -]*\x{a0}|: *\x{a0}|\x{a0}(#|$)`)
)

// tidy takes debris out of a file's content, and leaves each line at its number.
func tidy(content string, kind debris) (string, shifts) {
	var out strings.Builder
	out.Grow(len(content))
	moved := shifts{{}}
	start := 0
	for line := range strings.Lines(editorBreaks.Replace(content)) {
		indent := len(line) - len(strings.TrimLeft(line, " -\u00a0"))
		dropped := 0
		if body := strings.TrimRight(line, "\r\n"); kind.isLine(body) {
			dropped = len(body)
		}
		for i, r := range line {
			isSyntax := i < indent || i > 0 && line[i-1] == ':'
			r, kept := kind.respell(r, isSyntax)
			if i < dropped || !kept {
				continue
			}
			if by := start + i - out.Len(); by != moved[len(moved)-1].by {
				moved = append(moved, shift{from: out.Len(), by: by})
			}
			out.WriteRune(r) // a byte of a legacy encoding becomes U+FFFD
		}
		start += len(line)
	}
	return out.String(), moved
}

// isLine reports whether a whole line is debris.
func (d debris) isLine(line string) bool {
	line = strings.TrimPrefix(line, "\ufeff")
	// The patterns are spared what makes up most of a large file: lines of one word, and indented ones.
	if !strings.ContainsAny(line, "` \t") {
		return false
	}
	if rest := strings.TrimLeft(line, " \t"); rest != line && rest != "" && rest[0] != '[' && rest[0] != '#' {
		return false
	}
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(line) }
	return slices.ContainsFunc(debrisLines[:d+1], matches) && !entryLine.MatchString(line)
}

// respell gives what a parser is to see in place of a character.
func (d debris) respell(r rune, isSyntax bool) (_ rune, kept bool) {
	switch r {
	case 0, '\x1a':
		return r, false
	case '\ufeff', '\u200b':
		return r, d == pasted
	case '\u00a0':
		if isSyntax || d > pasted {
			return ' ', true
		}
	case '\u0085', '\u2028', '\u2029': // line breaks to YAML, and not to an editor
		if d > pasted {
			return '\ufffd', true
		}
	}
	return r, true
}

// holdsDebris reports whether the parser has taken debris for content. To YAML, a no-break space that indents a key
// is part of its name, and a log line can be a key or go on a value.
func (n *Node) holdsDebris() bool {
	if !isPrintable(n.Value) && strings.ContainsAny(n.Value, "\u00a0\u200b\ufeff") && strayRune.MatchString(n.Value) {
		return true
	}
	if !n.IsBare() {
		return false
	}
	if n.column == 1 && klogLine.MatchString(n.Value) {
		return true
	}
	if !strings.Contains(n.Value, "[") {
		return false
	}
	at := checkLine.FindStringIndex(n.Value)
	if at == nil {
		return false
	}
	// In the middle of a line, as after `echo`, it is content.
	before := strings.TrimRight(n.source.text[:n.Whole().Slice(at[0], at[1]).inSource().from], " \t")
	return strings.HasSuffix(before, "\n") || strings.HasSuffix(before, "\r")
}

// isPrintable reports whether a text has only ASCII, and no control character.
func isPrintable(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// shifts lead from a tidied text back to the file's content.
type shifts []shift

// shift says that from an offset of the tidied text on, the same byte of the content lies so much further.
type shift struct{ from, by int }

// inContent finds a part of the tidied text. It leaves out what was dropped on either side of it.
func (s shifts) inContent(part span) span {
	find := func(offset int) int {
		after := sort.Search(len(s), func(i int) bool { return s[i].from > offset })
		if after == 0 {
			return offset
		}
		return offset + s[after-1].by
	}
	if part.from == part.to {
		return span{find(part.from), find(part.from)}
	}
	return span{find(part.from), find(part.to-1) + 1}
}
