package document

import (
	"encoding/json"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxJSONDepth is the standard library's.
const maxJSONDepth = 10_000

// parseJSON reads a stream of JSON values. The YAML parser refuses several values in a row, and some of JSON's escapes.
func (s *source) parseJSON() (roots []*Node, err error) {
	r := jsonReader{builder: builder{source: s}}
	for r.skipSpace(); r.at < len(s.text); r.skipSpace() {
		root := r.value(0)
		if s.values.left < 0 {
			return nil, ErrTooManyValues
		}
		if root == nil {
			return nil, s.explainJSON()
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// explainJSON gives the syntax error in the standard library's words.
func (s *source) explainJSON() error {
	decoder := json.NewDecoder(strings.NewReader(s.text))
	var err error
	for err == nil {
		err = decoder.Decode(new(json.RawMessage))
	}
	offset := len(s.text)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = int(syntax.Offset)
	}
	return Errorf(s.fileLine(offset-1), "it looks like JSON, and is not valid: %v", err)
}

// jsonReader makes the tree in one pass, several times as fast as the standard library's tokens allow.
// Its methods give nil for what is not JSON.
type jsonReader struct {
	builder
	at int
}

func (r *jsonReader) skipSpace() {
	text, at := r.text, r.at
	for at < len(text) && (text[at] == ' ' || text[at] == '\n' || text[at] == '\t' || text[at] == '\r') {
		at++
	}
	r.at = at
}

// comes reports whether a mark is next, and take also steps over it.
func (r *jsonReader) comes(mark byte) bool {
	r.skipSpace()
	return r.at < len(r.text) && r.text[r.at] == mark
}

func (r *jsonReader) take(mark byte) bool {
	if !r.comes(mark) {
		return false
	}
	r.at++
	return true
}

func (r *jsonReader) value(depth int) *Node {
	r.skipSpace()
	n := r.newNode(r.at)
	switch {
	case !r.values.spend(1):
		return nil
	case r.comes('"'):
		return r.quoted(n)
	case depth < maxJSONDepth && r.take('{'):
		n.Kind = Mapping
		return r.members(n, '}', depth+1)
	case depth < maxJSONDepth && r.take('['):
		n.Kind = Sequence
		return r.members(n, ']', depth+1)
	}
	return r.literal(n)
}

func (r *jsonReader) members(n *Node, end byte, depth int) *Node {
	n.style = yaml.FlowStyle
	first := len(r.pending)
	for !r.take(end) {
		if len(r.pending) > first && !r.take(',') {
			return nil
		}
		if n.Kind == Mapping && (!r.comes('"') || !r.add(r.value(depth)) || !r.take(':')) {
			return nil
		}
		if !r.add(r.value(depth)) {
			return nil
		}
	}
	return r.fill(n, first)
}

func (r *jsonReader) quoted(n *Node) *Node {
	rest := r.text[r.at:]
	end := 1
	for ; end < len(rest) && rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			end++
		}
	}
	if end >= len(rest) {
		return nil
	}
	r.at += end + 1
	n.style = yaml.DoubleQuotedStyle
	if value := rest[1:end]; isPrintable(value) && !strings.Contains(value, `\`) {
		n.Kind, n.Value, n.isString = Scalar, r.own(value), true
		return n
	}
	var value string
	if json.Unmarshal([]byte(rest[:end+1]), &value) != nil {
		return nil
	}
	n.setScalar(value, true)
	return n
}

func (r *jsonReader) literal(n *Node) *Node {
	rest := r.text[r.at:]
	word := rest[:len(rest)-len(strings.TrimLeft(rest, "+-.0123456789Eaeflnrstu"))]
	if word != "true" && word != "false" && !json.Valid([]byte(word)) {
		return nil
	}
	n.Value = r.own(word)
	if n.Value != "null" {
		n.Kind = Scalar
	}
	r.at += len(n.Value)
	return n
}
