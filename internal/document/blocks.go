package document

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxColumn keeps well within the YAML parser's limits on depth and on the length of a key.
const maxColumn = 500

// parseBlocks reads YAML as kubectl writes it, many times as fast as the YAML parser. It gives up on all else, such as
// anchors, brackets and mistakes. Its nodes cannot be edited, since it does not tell strings from numbers.
func (s *source) parseBlocks() (roots []*Node, ok bool) {
	has := func(mark string) bool { return strings.Contains(s.text, mark) }
	if slices.ContainsFunc(rareBreaks, has) || has("\ufeff") {
		return nil, false
	}
	r := blockReader{builder: builder{source: s}}
	for r.nextLine(); r.column >= 0; {
		if r.isBetweenDocuments() {
			r.nextLine()
			continue
		}
		root := r.block()
		if root == nil || r.column >= 0 && !r.isBetweenDocuments() {
			return nil, false
		}
		roots = append(roots, root)
	}
	return roots, true
}

// blockReader goes through a text by its lines. Its methods give nil for what they do not read.
type blockReader struct {
	builder
	// rest is what is left of the line, which starts at the offset at and in a column from 0, or -1 after the last.
	rest       string
	at, column int
	// next is the offset of the next line.
	next int
}

// nextLine goes to the next line that is neither blank nor a comment.
func (r *blockReader) nextLine() {
	for r.next < len(r.text) {
		line, _, _ := strings.Cut(r.text[r.next:], "\n")
		r.rest, r.at, r.column = line, r.next, 0
		r.next += len(line) + 1
		if r.skip(0); r.rest != "" && (r.rest[0] != '#' || !isPrintable(r.rest)) {
			return
		}
	}
	r.rest, r.at, r.column = "", len(r.text), -1
}

// skip steps over some bytes of the line, and the spaces after them.
func (r *blockReader) skip(count int) {
	for count < len(r.rest) && r.rest[count] == ' ' {
		count++
	}
	r.rest, r.at, r.column = r.rest[count:], r.at+count, r.column+count
}

func (r *blockReader) isBetweenDocuments() bool { return r.column == 0 && r.rest == "---" }

func (r *blockReader) isItem() bool { return strings.HasPrefix(r.rest, "- ") }

// key gives the key with which the rest of the line starts, or "".
func (r *blockReader) key() string {
	word, _, _ := strings.Cut(r.rest, " ")
	if key, found := strings.CutSuffix(word, ":"); found && len(key) < maxColumn && isSimple(key) {
		return key
	}
	return ""
}

// block reads the list or the map that starts here.
func (r *blockReader) block() *Node {
	n, first, column := r.newNode(r.at), len(r.pending), r.column
	n.Kind = Mapping
	if r.isItem() {
		n.Kind = Sequence
	}
	for r.column == column && !r.isBetweenDocuments() && r.isItem() == (n.Kind == Sequence) {
		if column > maxColumn || !r.add(r.member(n.Kind)) {
			return nil
		}
	}
	if r.column > column {
		return nil
	}
	return r.fill(n, first)
}

// member reads a list's item or a map's value, and adds the key of a value itself.
func (r *blockReader) member(of Kind) *Node {
	start, column := r.at, r.column
	if of == Sequence {
		if r.skip(1); r.isItem() || r.key() != "" {
			return r.block()
		}
		return r.leaf(start, column)
	}
	key := r.key()
	if key == "" {
		return nil
	}
	r.add(r.simple(key, r.at))
	if r.skip(len(key) + 1); r.rest != "" {
		return r.leaf(start, column)
	}
	empty := r.at
	if r.nextLine(); r.column > column || r.column == column && r.isItem() {
		return r.block()
	}
	return r.newNode(empty)
}

// leaf reads the value that starts here. Its key or its dash is at an offset and in a column.
func (r *blockReader) leaf(start, column int) *Node {
	text, at := r.rest, r.at
	if r.nextLine(); r.column <= column && isSimple(text) {
		return r.simple(text, at)
	}
	for r.column > column {
		r.nextLine()
	}
	// The YAML parser gets all the lines of a value that may be folded or escaped.
	var parsed yaml.Node
	lines := r.text[start : r.at-max(r.column, 0)]
	if yaml.Unmarshal([]byte(strings.Repeat(" ", column)+lines), &parsed) != nil {
		return nil
	}
	members := parsed.Content[0].Content
	value := members[len(members)-1]
	if len(members) > 2 || value.Kind != yaml.ScalarNode || text == "" || strings.ContainsAny(text[:1], "&!#\t") {
		return nil
	}
	n := r.newNode(at)
	if n.Value, n.style = value.Value, value.Style; value.Tag != "!!null" {
		n.setScalar(value.Value, false)
	}
	return n
}

// isSimple reports whether a value on one line means just what it says.
func isSimple(text string) bool {
	if text == "{}" || text == "[]" {
		return true
	}
	if text == "" || !isPrintable(text) {
		return false
	}
	if inner, isQuoted := strings.CutPrefix(text, `"`); isQuoted {
		return inner != "" && strings.IndexAny(inner, `"\`) == len(inner)-1 && strings.HasSuffix(inner, `"`)
	}
	if strings.IndexByte("?:,[]{}#&*!|>'%@`~<", text[0]) >= 0 || text == "-" || strings.HasPrefix(text, "- ") {
		return false
	}
	last := text[len(text)-1]
	return last != ' ' && last != ':' && !strings.Contains(text, ": ") && !strings.Contains(text, " #")
}

func (r *blockReader) simple(text string, at int) *Node {
	n := r.newNode(at)
	switch {
	case text == "{}":
		n.Kind, n.style = Mapping, yaml.FlowStyle
	case text == "[]":
		n.Kind, n.style = Sequence, yaml.FlowStyle
	case text == "null" || text == "Null" || text == "NULL":
		n.Value = r.own(text)
	case text[0] == '"':
		n.Kind, n.Value, n.style = Scalar, r.own(text[1:len(text)-1]), yaml.DoubleQuotedStyle
	default:
		n.Kind, n.Value = Scalar, r.own(text) // on its key's line, nothing printable is debris
	}
	return n
}
